package child_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func newTerminal(t *testing.T) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keyboard.Close() })
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0) != nil {
		t.Fatalf("cannot unlock the terminal: %v", err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return terminal
}

func TestAQuestionOnTheTerminalFailsClearly(t *testing.T) {
	const asked = "asked a question on the terminal"
	for script, want := range map[string]string{
		"read answer </dev/tty":                    asked,
		"stty -echo </dev/tty; sleep 60":           asked,
		"sh -c 'head -1 /dev/tty; true' | cat":     asked,
		"read answer || echo no input":             "no input",
		"echo a notice >/dev/tty && echo it wrote": "it wrote",
	} {
		terminal := newTerminal(t)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		parent := exec.CommandContext(ctx, os.Args[0])
		parent.Env = append(os.Environ(), "CHILD_TEST_SCRIPT="+script)
		parent.Stdin, parent.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
		output, err := parent.CombinedOutput()
		if !strings.Contains(string(output), want) || (err != nil) != (want == asked) {
			t.Errorf("%s: %v: %s", script, err, output)
		}
		if modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil || modes.Lflag&unix.ECHO == 0 {
			t.Errorf("%s left the terminal without its echo: %v", script, err)
		}
	}
}
