package workloads

import (
	"io"
	"net"
	"net/url"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// Each of these holds the path of another project's program or files. What needs one is skipped without it.
const (
	reloaderVariable = "ROTATOR_BENCH_RELOADER"
	waveVariable     = "ROTATOR_BENCH_WAVE"
	argoVariable     = "ROTATOR_TEST_ARGO_ROLLOUTS" // a folder with rollouts-controller, and its CRDs in crds/
	csiVariable      = "ROTATOR_TEST_CSI_CRDS"      // a folder with the Secrets Store CSI driver's CRDs
)

func pathIn(t testing.TB, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("set %s to run this; docs/workloads.md says how", variable)
	}
	return path
}

// startIsolated runs a program that would listen on every interface. It gets a network
// namespace of its own, from which only the servers at these loopback URLs can be reached.
func startIsolated(t testing.TB, servers, env []string, program string, args ...string) *process {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a peer a network namespace")
	}
	started := make(chan *process, 1)
	go func() {
		defer close(started)
		runtime.LockOSThread() // for good, so that no other goroutine lands in the namespace
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			t.Errorf("cannot make a network namespace: %v", err)
			return
		}
		must(t, raiseLoopback())
		for _, server := range servers {
			address, err := url.Parse(server)
			must(t, err)
			inside, err := net.Listen("tcp", address.Host)
			must(t, err)
			t.Cleanup(func() { inside.Close() })
			go forward(inside, address.Host)
		}
		started <- startProcess(t, env, program, args...)
		select {} // if the thread ended, so would every program that it has ever started, for any test
	}()
	p := <-started
	if p == nil {
		t.FailNow()
	}
	return p
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func forward(inside net.Listener, address string) {
	for {
		client, err := inside.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := net.Dial("tcp", address)
			if err != nil {
				return
			}
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, client)
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}
