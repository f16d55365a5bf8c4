package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// helperFlag makes the test binary one of the programs that the tests need.
const helperFlag = "-helper"

func TestMain(m *testing.M) {
	if len(os.Args) < 4 || os.Args[1] != helperFlag {
		os.Exit(m.Run())
	}
	if os.Args[2] == "write" {
		fmt.Fprintln(os.Stderr, writeForever(os.Args[3]))
		os.Exit(1)
	}
	application(os.Args[2] == "stubborn", os.Args[3], os.Args[4])
}

// application logs what it can read when it starts and on each SIGHUP.
func application(stubborn bool, dir, logPath string) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	if stubborn {
		signal.Ignore(syscall.SIGTERM)
	}
	log, _ := os.OpenFile(logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	fmt.Fprintf(log, "start file=%s env=%s\n", readFile(filepath.Join(dir, "password")), os.Getenv("password"))
	for range signals {
		fmt.Fprintf(log, "hup file=%s\n", readFile(filepath.Join(dir, "password")))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func eventually(t *testing.T, want string, got func() string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); got() != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("got %q, want %q", got(), want)
		}
	}
}

// journal gathers lines from other goroutines. As a Notifier, it notes the keys.
type journal struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.text.String()
}

func (j *journal) Notify(_ context.Context, change Change) error {
	_, err := fmt.Fprint(j, change.Keys)
	return err
}

func (j *journal) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, text, func() string {
		if all := j.String(); !strings.Contains(all, text) {
			return all
		}
		return text
	})
}

// observed tells a test when the sidecar has taken its baseline.
type observed struct {
	Source
	refreshed func()
}

func (o observed) Refresh() (Files, error) {
	defer o.refreshed()
	return o.Source.Refresh()
}

// run starts the sidecar, and returns its log and a function that stops it.
func run(t *testing.T, sidecar *Sidecar) (log *journal, stop func()) {
	t.Helper()
	log = &journal{}
	sidecar.Log = slog.New(slog.NewTextHandler(log, nil))
	ready, done := make(chan struct{}), make(chan error, 1)
	sidecar.Source = observed{sidecar.Source, sync.OnceFunc(func() { close(ready) })}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { done <- sidecar.Run(ctx) }()
	select {
	case <-ready:
	case err := <-done:
		t.Fatalf("the sidecar ended: %v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		// A child reports the signal that ended it.
		if err := <-done; err != nil && sidecar.Child == nil {
			t.Errorf("the sidecar ended with %v", err)
		}
	})
	t.Cleanup(stop)
	return log, stop
}

// newVolume stands in for the kubelet, whose layout Directory shares.
func newVolume(t *testing.T) (volume Volume, set func(password, other string)) {
	t.Helper()
	directory := openDirectory(t, t.TempDir())
	set = func(password, other string) {
		must(t, directory.Write(Files{"password": []byte(password), "other": []byte(other)}))
		must(t, directory.Tidy(time.Now().Add(time.Hour)))
	}
	set("1", "1")
	return Volume{Path: directory.path, Log: slog.New(slog.DiscardHandler)}, set
}
