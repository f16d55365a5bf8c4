package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/state"
	"rotator/pkg/pki"
)

const (
	bundleCount  = 300
	casPerBundle = 550
)

// BenchmarkBulkyConfigMaps hides one copy of the cluster's CA among 165,000 others.
func BenchmarkBulkyConfigMaps(b *testing.B) {
	l := labtest.Start(b, labtest.Options{NoWorkloads: true})
	keyset, err := l.Store.Keyset(b.Context(), state.KubernetesCA)
	if err != nil {
		b.Fatal(err)
	}
	foreign, err := pki.NewKey("a public root of the usual size", "1000000000")
	if err != nil {
		b.Fatal(err)
	}
	for i := range bundleCount {
		bundle := distinctCopies(foreign, i)
		if i == bundleCount-1 {
			bundle += string(keyset.Bundle())
		}
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bundle-", i)}, Data: map[string]string{"ca.crt": bundle}}
		if _, err := l.Kube.CoreV1().ConfigMaps("default").Create(b.Context(), configMap, metav1.CreateOptions{}); err != nil {
			b.Fatal(err)
		}
	}
	said := withinBudget(b, l.Command("rotator", "rotate"))
	if !strings.Contains(said, "1 copied credential") || !strings.Contains(said, fmt.Sprint("bundle-", bundleCount-1)) {
		b.Errorf("the copy was not found:\n%s", said)
	}
}

// distinctCopies differ in their signatures, so that no cache could help. Nothing verifies a root's.
func distinctCopies(key pki.Key, bundle int) string {
	var keys []pki.Key
	for i := range casPerBundle {
		certificate := *key.Certificate
		certificate.Raw = fmt.Appendf(bytes.Clone(certificate.Raw[:len(certificate.Raw)-8]), "%04d%04d", bundle, i)
		keys = append(keys, pki.Key{Certificate: &certificate})
	}
	return string(pki.Bundle(keys))
}

// BenchmarkTalkativeKops has each dry run of kops print 400 MB first.
func BenchmarkTalkativeKops(b *testing.B) {
	l := labtest.Start(b, labtest.Options{NoWorkloads: true})
	for stream, want := range map[string]string{"1": "the most that rotator reads", "2": "distrust"} {
		b.Run("stream-"+stream, func(b *testing.B) {
			kops := filepath.Join(b.TempDir(), "kops")
			script := fmt.Sprintf("#!/bin/sh\n[ $1 = version ] || yes 'a line of the log' | head -c 400000000 >&%s\nexec kops \"$@\"\n", stream)
			if err := os.WriteFile(kops, []byte(script), 0o700); err != nil {
				b.Fatal(err)
			}
			command := l.Command("rotator", "rotate", "--kops", kops)
			if said := withinBudget(b, command); !strings.Contains(said, want) || command.ProcessState.Success() != (stream == "2") {
				b.Errorf("it ended with %v:\n%s", command.ProcessState, said)
			}
		})
	}
}

// withinBudget counts the CPU time of the command's children too.
func withinBudget(b *testing.B, command *exec.Cmd) (said string) {
	output, err := command.CombinedOutput()
	if command.ProcessState == nil {
		b.Fatal(err)
	}
	atMost(b, (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), 5, "CPU-s")
	atMost(b, float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, 200, "MiB")
	return string(output)
}
