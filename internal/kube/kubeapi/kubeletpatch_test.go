package kubeapi

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"rotator/internal/wait"
)

// runPatch runs the script until it has been through its loop once, and returns the file.
func runPatch(t *testing.T, file, ca string) string {
	t.Helper()
	done := filepath.Join(t.TempDir(), "done")
	script := exec.CommandContext(t.Context(), "sh", "-c", patchScript, "patch", file, done)
	script.Env = append(os.Environ(), "CA="+ca)
	if err := script.Start(); err != nil {
		t.Fatal(err)
	}
	loop := wait.Loop{Every: 10 * time.Millisecond, Patience: time.Minute}
	err := loop.Until(t.Context(), func(context.Context) (wait.State, error) {
		if _, err := os.Stat(done); err != nil {
			return wait.State{For: "the script"}, nil
		}
		return wait.State{}, nil
	})
	text, unread := os.ReadFile(file)
	if err := errors.Join(err, unread, script.Process.Signal(syscall.SIGTERM), script.Wait()); err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestThePatchAddsACAOnceAndTakesItBack(t *testing.T) {
	const old, ca = "an old CA with no last newline", "-----BEGIN\nnew*[CA]\n-----END"
	folder := t.TempDir()
	file := filepath.Join(folder, "ca.crt")
	if err := os.WriteFile(file, []byte(old), 0o600); err != nil {
		t.Fatal(err)
	}
	for i, step := range []struct{ ca, want string }{{"", old}, {ca, old + "\n" + ca + "\n"}, {ca, old + "\n" + ca + "\n"}, {"", old}} {
		if got := runPatch(t, file, step.ca); got != step.want {
			t.Errorf("step %d left %q", i, got)
		}
	}
	if left, _ := os.ReadDir(folder); len(left) != 1 {
		t.Errorf("it left %v", left)
	}
	if err := os.Mkdir(filepath.Join(folder, "kube-apiserver"), 0o700); err != nil {
		t.Fatal(err)
	}
	if got := runPatch(t, file, ca); got != old {
		t.Errorf("on a master it left %q", got)
	}
}
