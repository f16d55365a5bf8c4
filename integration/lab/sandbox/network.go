package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"rotator/integration/lab/network"
)

const threadNetwork = "/proc/thread-self/ns/net"

// Network is a network namespace. It lasts while it is open, or has a process or a socket.
type Network struct{ *os.File }

// NetworkOf opens a process's network.
func NetworkOf(pid int) (Network, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	return Network{file}, err
}

// NewNetwork makes a network that is joined to none.
func NewNetwork() (Network, error) {
	return away(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (Network, error) {
		file, err := os.Open(threadNetwork)
		return Network{file}, err
	})
}

// Within calls act on a thread inside the network. The sockets and children that it makes stay there.
func Within[Result any](n Network, act func() (Result, error)) (Result, error) {
	return away(n.enter, act)
}

// enter holds the file, so that a Close meanwhile cannot give its number to another namespace.
func (n Network) enter() error {
	file, err := n.SyscallConn()
	if err != nil {
		return err
	}
	if closed := file.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil {
		return closed
	}
	return err
}

func away[Result any](leave func() error, act func() (Result, error)) (result Result, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNetwork)
	if err != nil {
		return result, err
	}
	defer home.Close()
	if err := leave(); err != nil {
		return result, fmt.Errorf("entering a network: %w", err)
	}
	defer func() {
		if err := (Network{home}).enter(); err != nil {
			panic(fmt.Sprint("a thread is stuck in another network: ", err))
		}
	}()
	return act()
}

// Listen listens inside the network.
func (n Network) Listen(address string) (net.Listener, error) {
	return Within(n, func() (net.Listener, error) { return net.Listen("tcp4", address) })
}

// To dials from inside the network. The address must be an IP's: Go resolves a name on other threads.
func (n Network) To(address string) network.Dialer {
	return func(ctx context.Context) (net.Conn, error) {
		return Within(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp4", address) })
	}
}

// IP runs commands of ip(8) inside the network.
func (n Network) IP(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := Within(n, cmd.CombinedOutput); err != nil {
		return fmt.Errorf("ip %s: %w: %s", strings.Join(commands, "; "), err, output)
	}
	return nil
}

// ReadProc reads one of the network's files in /proc/net.
func (n Network) ReadProc(name string) (string, error) {
	data, err := Within(n, func() ([]byte, error) { return os.ReadFile("/proc/thread-self/net/" + name) })
	return string(data), err
}
