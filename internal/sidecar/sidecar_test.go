package sidecar

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestOnlyChosenKeysAreAnnounced(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	told := &journal{}
	log, _ := run(t, &Sidecar{Source: volume, Keys: []string{"password"}, Notifiers: []Notifier{told}})
	set("1", "2")
	log.await(t, "keys=[other]")
	set("hunter2", "3")
	eventually(t, "[password]", told.String)
	if strings.Contains(log.String(), "hunter2") {
		t.Error("the log shows a value")
	}
}

func TestChangeWhileTheSidecarIsDown(t *testing.T) {
	t.Parallel()
	for stateDir, want := range map[string]string{t.TempDir(): "[password]", "": "[other password]"} {
		volume, set := newVolume(t)
		told := &journal{}
		_, stop := run(t, &Sidecar{Source: volume, StateDir: stateDir, Notifiers: []Notifier{told}})
		stop()
		time.Sleep(20 * time.Millisecond) // file times advance by the kernel's tick
		set("2", "1")
		run(t, &Sidecar{Source: volume, StateDir: stateDir, Notifiers: []Notifier{told}})
		eventually(t, want, told.String)
	}
}

func TestOwedNoticeOutlivesTheSidecarAndIsSentOnce(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	stateDir := t.TempDir()
	failing := NoticeFile{Dir: filepath.Join(stateDir, "missing")}
	log, stop := run(t, &Sidecar{Source: volume, StateDir: stateDir, Notifiers: []Notifier{failing}})
	set("2", "1")
	log.await(t, "will try again")
	stop()

	told := &journal{}
	for range 2 {
		_, stop = run(t, &Sidecar{Source: volume, StateDir: stateDir, Notifiers: []Notifier{told}})
		stop()
	}
	eventually(t, "[password]", told.String)
}

func TestNoticeFiles(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	dir := t.TempDir()
	notices := func() (all string) {
		paths, _ := filepath.Glob(filepath.Join(dir, "changed-*.json"))
		for _, path := range paths {
			all += readFile(path)
		}
		return all
	}
	run(t, &Sidecar{Source: volume, Notifiers: []Notifier{NoticeFile{Dir: dir}}})
	set("2", "1")
	first := `{"version":1,"keys":["password"]}` + "\n"
	eventually(t, first, notices)
	set("3", "3")
	eventually(t, first+`{"version":1,"keys":["other","password"]}`+"\n", notices)
}

func TestSignalToAnotherProcess(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"name", "pid file"} {
		t.Run(by, func(t *testing.T) {
			volume, set := newVolume(t)
			name, logPath, pidPath := "app-"+rand.Text(), filepath.Join(t.TempDir(), "log"), filepath.Join(t.TempDir(), "pid")
			find := map[string]Finder{"name": ByName(name), "pid file": ByPIDFile(pidPath)}[by]
			if pids, err := find(); err == nil {
				t.Fatalf("found %v before the program started", pids)
			}
			program := exec.Command(os.Args[0], helperFlag, "app", volume.Path, logPath)
			program.Args[0] = "/bin/" + name
			must(t, program.Start())
			defer func() { _ = errors.Join(program.Process.Kill(), program.Wait()) }()
			must(t, os.WriteFile(pidPath, fmt.Appendln(nil, program.Process.Pid), 0o600))
			logged := func() string { return readFile(logPath) }
			eventually(t, "start file=1 env=\n", logged)

			run(t, &Sidecar{Source: volume, Notifiers: []Notifier{&Signal{Signal: syscall.SIGHUP, Find: find}}})
			set("2", "1")
			eventually(t, "start file=1 env=\nhup file=2\n", logged)
		})
	}
}

func TestPIDFileNamesOneOtherProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pid")
	for _, content := range []string{"", "0", "-1", "4294967295", "nginx", strconv.Itoa(os.Getpid())} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if pids, err := ByPIDFile(path)(); err == nil {
			t.Errorf("%q gave %v", content, pids)
		}
	}
}

func TestChild(t *testing.T) {
	t.Parallel()
	tests := []struct{ name, program, then string }{
		{"signal", "app", "hup file=2\n"},
		{"restart", "app", "start file=2 env=2\n"},
		{"restart by force", "stubborn", "start file=2 env=2\n"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			volume, set := newVolume(t)
			logPath := filepath.Join(t.TempDir(), "log")
			child := &Child{
				Command:   []string{os.Args[0], helperFlag, test.program, volume.Path, logPath},
				KeysAsEnv: true, StopTimeout: 200 * time.Millisecond,
			}
			var notifier Notifier = child
			if test.name == "signal" {
				notifier = &Signal{Signal: syscall.SIGHUP, Find: child.Find}
			}
			_, stop := run(t, &Sidecar{Source: volume, Child: child, Notifiers: []Notifier{notifier}})
			logged := func() string { return readFile(logPath) }
			eventually(t, "start file=1 env=1\n", logged)
			set("2", "1")
			eventually(t, "start file=1 env=1\n"+test.then, logged)
			stop()
			if _, alive := readProcess(child.pid); alive {
				t.Error("the child outlived the sidecar")
			}
		})
	}
}

func TestSidecarEndsWithItsChild(t *testing.T) {
	volume, _ := newVolume(t)
	sidecar := Sidecar{Source: volume, Child: &Child{Command: []string{"sh", "-c", "exit 7"}}, Log: slog.New(slog.DiscardHandler)}
	err := sidecar.Run(t.Context())
	if exited, ok := errors.AsType[*exec.ExitError](err); !ok || exited.ExitCode() != 7 {
		t.Errorf("got %v, want exit status 7", err)
	}
}

func TestPlainDirectoryIsNotAVolume(t *testing.T) {
	sidecar := Sidecar{Source: Volume{Path: t.TempDir()}}
	if err := sidecar.Run(t.Context()); err == nil || !strings.Contains(err.Error(), dataLink) {
		t.Errorf("got %v, want an error that names %s", err, dataLink)
	}
}
