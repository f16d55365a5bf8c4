package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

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

func TestSyncTakesListsAndRepeatedFlags(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 8)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- fmt.Sprintf("%s %s %s", r.URL.Path, r.Header.Get("X-Key"), body)
	}))
	defer server.Close()
	volume := func(key string) (dir string, set func(string)) {
		dir = t.TempDir()
		kubelet, err := sidecar.OpenDirectory(dir, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { kubelet.Close() })
		set = func(value string) {
			if err := kubelet.Write(sidecar.Files{key: []byte(value), "other": []byte(value)}); err != nil {
				t.Fatal(err)
			}
		}
		set("1")
		return dir, set
	}
	first, setA := volume("a")
	second, setB := volume("b")
	sync := exec.Command("rotator", "sync", "--follow", first, "--follow", second, "--keys", "a, b", "--post", server.URL+"/one", "--post", server.URL+"/two",
		"--post-insecure", "--post-header-file", "X-Key="+filepath.Join(first, "a"), "--", "sh", "-c", "echo ready; exec sleep 600")
	stdout, err := sync.StdoutPipe()
	if err := errors.Join(err, sync.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = errors.Join(sync.Process.Signal(syscall.SIGTERM), sync.Wait()) }()
	bufio.NewScanner(stdout).Scan()

	announced := func(key string) {
		for _, path := range []string{"/one", "/two"} {
			want := fmt.Sprintf("%s 2 {\"version\":1,\"keys\":[%q]}\n", path, key)
			select {
			case got := <-posts:
				if got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			case <-time.After(time.Minute):
				t.Fatalf("no %q", want)
			}
		}
	}
	setA("2")
	announced("a")
	setB("2")
	announced("b")
}
