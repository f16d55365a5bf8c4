package sidecar

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// refuseState makes each save fail as on a full disk, where a file can still be deleted.
func refuseState(t *testing.T, dir string) (allow func()) {
	draft := filepath.Join(dir, "..draft-"+stateFile)
	must(t, os.MkdirAll(filepath.Join(draft, "in the way"), 0o700))
	return func() { must(t, os.RemoveAll(draft)) }
}

func TestRefusedStateStopsNothingAndIsSavedLater(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	dir, logPath := t.TempDir(), filepath.Join(t.TempDir(), "log")
	allow := refuseState(t, dir)
	child := &Child{Command: []string{os.Args[0], helperFlag, "app", volume.Path, logPath}, StopTimeout: time.Second}
	log, _ := run(t, &Sidecar{Source: volume, StateDir: dir, Child: child, Notifiers: []Notifier{child}})
	logged := func() string { return readFile(logPath) }
	eventually(t, "start file=1 env=\n", logged)
	set("2", "1")
	eventually(t, "start file=1 env=\nstart file=2 env=\n", logged)
	allow()
	eventually(t, "true", func() string { return fmt.Sprint(loadState(dir) != nil) })
	if count := strings.Count(log.String(), "cannot remember"); count != 1 {
		t.Errorf("the refusal was logged %d times", count)
	}
}

func TestOutdatedStateHidesNoChange(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	dir, told := t.TempDir(), &journal{}
	_, stop := run(t, &Sidecar{Source: volume, StateDir: dir, Notifiers: []Notifier{told}})
	eventually(t, "true", func() string { return fmt.Sprint(loadState(dir) != nil) })
	allow := refuseState(t, dir)
	set("2", "1")
	eventually(t, "[password]", told.String)
	stop()
	allow()
	time.Sleep(20 * time.Millisecond) // file times advance by the kernel's tick
	set("1", "1")                     // as the last state that was saved has it
	run(t, &Sidecar{Source: volume, StateDir: dir, Notifiers: []Notifier{told}})
	eventually(t, "[password][other password]", told.String)
}

func TestRefusedFileLeavesNoDraft(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "taken"), 0o700))
	err := publishFile(filepath.Join(dir, "taken"), nil, 0o600)
	if entries, _ := os.ReadDir(dir); err == nil || len(entries) != 1 {
		t.Errorf("got %v, and the directory holds %v", err, entries)
	}
}

func TestRefusalIsLoggedOnceThoughItsFileChanges(t *testing.T) {
	log := &journal{}
	sidecar := &Sidecar{Log: slog.New(slog.NewTextHandler(log, nil))}
	for range 3 {
		sidecar.report(NoticeFile{Dir: filepath.Join(t.TempDir(), "missing")}.Notify(t.Context(), Change{}))
	}
	if count := strings.Count(log.String(), "will try again"); count != 1 {
		t.Errorf("logged %d times", count)
	}
}

func TestOneRefusalBringsNoSecondSignalToOthers(t *testing.T) {
	const beyondAnyPID = 1<<31 - 1
	program := exec.Command("sleep", "60")
	must(t, program.Start())
	pids := []int{beyondAnyPID, program.Process.Pid}
	signal := &Signal{Signal: syscall.SIGTERM, Find: func() ([]int, error) { return pids, nil }}
	if err := signal.Notify(t.Context(), Change{Serial: 1}); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("got %v", err)
	}
	if err := program.Wait(); err == nil {
		t.Error("the second process got no signal")
	}
	// The process is gone, so a further signal to it would fail. Signal 0 only asks.
	pids, signal.Signal = pids[1:], 0
	must(t, signal.Notify(t.Context(), Change{Serial: 1}))
	if err := signal.Notify(t.Context(), Change{Serial: 2}); err == nil {
		t.Error("the next change was not signalled")
	}
}

func TestValueThatIsTooLargeLeavesTheChildRunning(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	logPath, log := filepath.Join(t.TempDir(), "log"), &journal{}
	child := &Child{
		Command:   []string{"sh", "-c", `echo "$password $other" >> ` + logPath + "; exec sleep 600"},
		KeysAsEnv: true, StopTimeout: time.Second, Log: slog.New(slog.NewTextHandler(log, nil)),
	}
	sidecarLog, _ := run(t, &Sidecar{Source: volume, Child: child, Notifiers: []Notifier{child}})
	logged := func() string { return readFile(logPath) }
	eventually(t, "1 1\n", logged)

	large := strings.Repeat("x", kernelLimits(nil).each)
	set(large, "1")
	sidecarLog.await(t, "keeps running as it is: the key password")
	set(large, "2")
	eventually(t, "1 1\n1 2\n", logged)
	log.await(t, "keeps its earlier value\" key=password")
	set("3", "2")
	eventually(t, "1 1\n1 2\n3 2\n", logged)
}

func TestTheKernelAcceptsWhatIsChosen(t *testing.T) {
	child := &Child{Command: []string{"true"}, KeysAsEnv: true, Log: slog.New(slog.DiscardHandler)}
	limit, files := kernelLimits(child.Command), Files{}
	for i := range 8 << 20 / limit.each {
		key := fmt.Sprint("KEY", i)
		files[key] = []byte(strings.Repeat("x", limit.each-variableSize(key, nil)))
	}
	must(t, child.start(files))
	must(t, <-child.exited())
	if len(child.variables) == 0 || len(child.variables) == len(files) {
		t.Errorf("%d of %d keys are variables", len(child.variables), len(files))
	}
}

func TestChoiceOfVariables(t *testing.T) {
	of := func(pairs ...string) Files {
		files := Files{}
		for pair := range slices.Chunk(pairs, 2) {
			files[pair[0]] = []byte(pair[1])
		}
		return files
	}
	for _, test := range []struct {
		files, previous Files
		want            string
	}{
		{of("a", "1234567"), nil, "map[a:1234567] []"},
		{of("a", "12345678", "b", "1"), nil, "map[b:1] [a]"},
		{of("a", "1\x00", "b/c", "1"), of("a", ""), "map[a:] [a b/c]"},
		{of("a", "1234567", "b", "123456"), of("a", "1234567", "b", "1"), "map[a:1234567 b:1] [b]"},
		{of("b", "1"), of("a", "1"), "map[b:1] []"},
	} {
		variables, refused := chooseVariables(test.files, test.previous, limits{each: 10, total: 32})
		if got := fmt.Sprintf("%s %s", variables, slices.Sorted(maps.Keys(refused))); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestSeveralVolumesWithTheSameKeys(t *testing.T) {
	t.Parallel()
	first, setFirst := newVolume(t)
	second, setSecond := newVolume(t)
	dir, told := t.TempDir(), &journal{}
	start := func() (*journal, func()) {
		return run(t, &Sidecar{Source: Follow(first, second), StateDir: dir, Notifiers: []Notifier{told}})
	}
	_, stop := start()
	setFirst("2", "1")
	eventually(t, "[password]", told.String)
	setSecond("1", "2")
	eventually(t, "[password][other]", told.String)
	stop()
	setSecond("2", "2")
	log, _ := start()
	eventually(t, "[password][other][password]", told.String)

	must(t, os.Remove(filepath.Join(first.Path, dataLink)))
	log.await(t, "is not a whole")
	setSecond("2", "3")
	eventually(t, "[password][other][password][other]", told.String)
}

// Written by the first release, for the value "1" of both keys, with a notice still owed.
const releasedState = `{"version":1,"key":"4GPD525WX54V4HAL4VTJFSVJYR","digests":{"other":"6c4daf1fb04ea056dcb3cefeabdde919ed49184363d45fe4dd576018709375d9","password":"6c4daf1fb04ea056dcb3cefeabdde919ed49184363d45fe4dd576018709375d9"},"owed":["password"]}`

func TestReleasedStateOpens(t *testing.T) {
	t.Parallel()
	volume, _ := newVolume(t)
	dir, told := t.TempDir(), &journal{}
	must(t, os.WriteFile(filepath.Join(dir, stateFile), []byte(releasedState), 0o600))
	run(t, &Sidecar{Source: Follow(volume), StateDir: dir, Notifiers: []Notifier{told}})
	eventually(t, "[password]", told.String)
}
