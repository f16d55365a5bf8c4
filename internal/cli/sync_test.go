package cli

import (
	"bufio"
	"errors"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"rotator/internal/sidecar"
)

func TestSyncExitsWithItsChildsCodeAfterSIGTERM(t *testing.T) {
	const untilStopped = "; echo ready; while :; do sleep 0.05; done"
	tests := []struct {
		name, child string
		restarting  bool // the signal comes while a change is stopping the child
		want        int
	}{
		{name: "clean", child: "trap 'exit 0' TERM", want: 0},
		{name: "failed", child: "trap 'exit 7' TERM", want: 7},
		{name: "no handler", child: ":", want: 143},
		{name: "killed", child: "trap '' TERM", want: 137},
		{name: "during a restart", child: "trap 'echo stopping; sleep 1; exit 7' TERM", restarting: true, want: 7},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			volume := filepath.Join(t.TempDir(), "volume")
			kubelet, err := sidecar.OpenDirectory(volume, 0o600)
			if err != nil {
				t.Fatal(err)
			}
			defer kubelet.Close()
			if err := kubelet.Write(sidecar.Files{"key": []byte("1")}); err != nil {
				t.Fatal(err)
			}

			// TestMain has put rotator on PATH.
			sync := exec.CommandContext(t.Context(), "rotator", "sync", "--follow", volume, "--restart", "--stop-timeout=3s", "--", "sh", "-c", test.child+untilStopped)
			stdout, err := sync.StdoutPipe()
			if err := errors.Join(err, sync.Start()); err != nil {
				t.Fatal(err)
			}
			childSays := bufio.NewScanner(stdout)
			childSays.Scan() // ready
			if test.restarting {
				if err := kubelet.Write(sidecar.Files{"key": []byte("2")}); err != nil {
					t.Fatal(err)
				}
				childSays.Scan() // stopping
			}
			if err := sync.Process.Signal(syscall.SIGTERM); err != nil {
				t.Fatal(err)
			}
			if err := sync.Wait(); sync.ProcessState.ExitCode() != test.want {
				t.Errorf("it ended with %v, want exit code %d", err, test.want)
			}
		})
	}
}
