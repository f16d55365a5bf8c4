package sidecar

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
)

// limits are the sizes beyond which the kernel refuses to start a program.
type limits struct{ each, total int }

// kernelLimits follows execve(2), less what the command and the inherited environment take.
func kernelLimits(command []string) limits {
	const pagesForEach, largestTotal, shareOfStack, spare = 32, 6 << 20, 4, 8 << 10
	stack := syscall.Rlimit{Cur: 8 << 20}
	_ = syscall.Getrlimit(syscall.RLIMIT_STACK, &stack)
	l := limits{each: pagesForEach * os.Getpagesize(), total: int(min(stack.Cur/shareOfStack, largestTotal)) - spare}
	for _, word := range slices.Concat(command, os.Environ()) {
		l.total -= len(word) + 1 + pointerSize
	}
	return l
}

const pointerSize = 8

// variableSize counts KEY=VALUE and its closing NUL.
func variableSize(key string, value []byte) int { return len(key) + len(value) + 2 }

// chooseVariables returns an environment that a program can start with, and why each key that is
// not in it as it is in files was refused. Such a key keeps the value that it has in previous, if any.
func chooseVariables(files, previous Files, limit limits) (variables Files, refused map[string]string) {
	variables, refused = Files{}, map[string]string{}
	maps.Copy(variables, files)
	refuse := func(key, why string) {
		refused[key] = why
		if delete(variables, key); previous[key] != nil {
			variables[key] = previous[key]
		}
	}
	for key, value := range files {
		switch {
		case strings.ContainsAny(key, "=/"):
			refuse(key, "its name has = or /")
		case bytes.IndexByte(value, 0) >= 0:
			refuse(key, "its value has a NUL byte")
		case variableSize(key, value) > limit.each:
			refuse(key, "its value is too large for a variable")
		}
	}
	total := 0
	for key, value := range variables {
		total += variableSize(key, value) + pointerSize
	}
	growth := func(key string) int { return len(variables[key]) - len(previous[key]) }
	mostGrownFirst := func(a, b string) int { return cmp.Or(growth(b)-growth(a), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(variables), mostGrownFirst) {
		if total <= limit.total {
			break
		}
		if total -= growth(key); previous[key] == nil {
			total -= variableSize(key, nil) + pointerSize
		}
		refuse(key, "the variables together are too large")
	}
	return variables, refused
}
