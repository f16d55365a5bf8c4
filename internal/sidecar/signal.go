package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ParseSignal reads a name such as HUP or SIGUSR1.
func ParseSignal(name string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 {
		return 0, fmt.Errorf("%q is not the name of a signal, such as HUP or USR1", name)
	}
	return signal, nil
}

// Finder returns the IDs of the processes to signal, or an error if there is none.
type Finder func() ([]int, error)

// Signal notifies by a signal.
type Signal struct {
	Signal syscall.Signal
	Find   Finder

	serial int   // of the latest change
	told   []int // of that change
}

// Notify looks the processes up anew, because they may have restarted.
// While one of them refuses, the others are not signalled again.
func (s *Signal) Notify(_ context.Context, change Change) error {
	pids, err := s.Find()
	if err != nil {
		return err
	}
	if change.Serial != s.serial {
		s.serial, s.told = change.Serial, nil
	}
	for _, pid := range pids {
		if slices.Contains(s.told, pid) {
			continue
		}
		if refused := syscall.Kill(pid, s.Signal); refused != nil {
			err = errors.Join(err, fmt.Errorf("cannot signal process %d, which must run as the same user: %w", pid, refused))
		} else {
			s.told = append(s.told, pid)
		}
	}
	return err
}

// ByPIDFile finds the process whose ID the file holds.
func ByPIDFile(path string) Finder {
	return func() ([]int, error) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		firstLine, _, _ := strings.Cut(string(content), "\n")
		// To kill(2), zero and negative numbers mean whole groups of processes.
		pid, err := strconv.ParseInt(strings.TrimSpace(firstLine), 10, 32)
		if err != nil || pid <= 0 || int(pid) == os.Getpid() {
			return nil, fmt.Errorf("%s does not hold the ID of another process", path)
		}
		return []int{int(pid)}, nil
	}
}

// ByName finds the processes of that name, but not the workers that they forked.
func ByName(name string) Finder {
	return func() ([]int, error) {
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return nil, err
		}
		parents := map[int]int{} // of each process of that name
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || pid == os.Getpid() {
				continue
			}
			if process, alive := readProcess(pid); alive && (process.name == name || process.program == name) {
				parents[pid] = process.parent
			}
		}
		var pids []int
		for pid, parent := range parents {
			if _, forked := parents[parent]; !forked {
				pids = append(pids, pid)
			}
		}
		if len(pids) == 0 {
			return nil, fmt.Errorf("no process is named %s; the pod needs shareProcessNamespace: true", name)
		}
		return pids, nil
	}
}

const zombie = "Z"

type process struct {
	name    string // the kernel's, cut to 15 bytes
	program string // the base of its first argument
	parent  int
}

// readProcess parses /proc/PID/stat, which begins "PID (NAME) STATUS PARENT". NAME may hold any character.
func readProcess(pid int) (p process, alive bool) {
	dir := filepath.Join("/proc", strconv.Itoa(pid))
	stat, _ := os.ReadFile(filepath.Join(dir, "stat"))
	open, shut := strings.IndexByte(string(stat), '('), strings.LastIndexByte(string(stat), ')')
	if open < 0 || shut < open {
		return p, false
	}
	var status string
	if _, err := fmt.Sscan(string(stat[shut+1:]), &status, &p.parent); err != nil {
		return p, false
	}
	arguments, _ := os.ReadFile(filepath.Join(dir, "cmdline"))
	first, _, _ := strings.Cut(string(arguments), "\x00")
	p.name, p.program = string(stat[open+1:shut]), filepath.Base(first)
	return p, status != zombie
}
