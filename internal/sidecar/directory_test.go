package sidecar

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func openDirectory(t *testing.T, path string) *Directory {
	t.Helper()
	directory, err := OpenDirectory(path, 0o640)
	must(t, err)
	t.Cleanup(func() { directory.Close() })
	return directory
}

func TestDirectoryFollowsKeysAndForgetsOldValues(t *testing.T) {
	path := t.TempDir()
	directory := openDirectory(t, path)
	must(t, directory.Write(Files{"a": []byte("1"), "gone": []byte("1")}))
	must(t, directory.Write(Files{"a": []byte("2"), ".b": nil}))

	if got := readFile(filepath.Join(path, "a")); got != "2" {
		t.Errorf("a = %q", got)
	}
	if info, err := os.Stat(filepath.Join(path, ".b")); err != nil || info.Mode() != 0o640 {
		t.Errorf("the empty key: %v, %v", info, err)
	}
	if _, err := os.Lstat(filepath.Join(path, "gone")); err == nil {
		t.Error("the removed key still has a link")
	}
	for _, step := range []struct {
		before time.Duration
		want   int
	}{{-readerGrace, 2}, {time.Second, 1}} {
		must(t, directory.Tidy(time.Now().Add(step.before)))
		if left, _ := filepath.Glob(filepath.Join(path, generationPrefix+"*")); len(left) != step.want {
			t.Errorf("%d generations are left, want %d", len(left), step.want)
		}
	}
}

func TestNoKeyWritesOutsideItsDirectory(t *testing.T) {
	parent := t.TempDir()
	path := filepath.Join(parent, "files")
	directory := openDirectory(t, path)
	must(t, directory.Write(Files{"good": []byte("1")}))
	must(t, os.WriteFile(filepath.Join(path, "foreign"), []byte("mine"), 0o600))

	for _, key := range []string{"../out", "../../out", filepath.Join(parent, "out"), "a/b", "..", ".", "", dataLink, stateFile, "a\x00", "foreign"} {
		if err := directory.Write(Files{"good": []byte("2"), key: []byte("x")}); err == nil {
			t.Errorf("the key %q was accepted", key)
		}
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Errorf("beside the directory: %v", entries)
	}
	if readFile(filepath.Join(path, "good")) != "1" || readFile(filepath.Join(path, "foreign")) != "mine" {
		t.Error("a refused write changed a file")
	}
}

func TestDirectoryHasOneWriter(t *testing.T) {
	path := t.TempDir()
	openDirectory(t, path)
	if _, err := OpenDirectory(path, 0o600); err == nil {
		t.Error("a second writer was let in")
	}
}

func numberedFiles(number int) Files {
	text := []byte(strconv.Itoa(number))
	return Files{"number": text, "cert": bytes.Repeat(text, 600), "key": bytes.Repeat(text, 300)}
}

// writeForever is the program that the next test kills. It prints a line for each update.
func writeForever(path string) error {
	directory, err := OpenDirectory(path, 0o600)
	for err == nil {
		if err = directory.Write(numberedFiles(rand.Int())); err == nil {
			fmt.Println()
			err = directory.Tidy(time.Now().Add(-20 * time.Millisecond))
		}
	}
	return err
}

func TestReaderSeesWholeGenerationsWhileTheWriterIsKilled(t *testing.T) {
	updates := 10_000
	if testing.Short() {
		updates = 500
	}
	path, err := os.MkdirTemp("/dev/shm", "rotator-") // memory, like a Secret's volume
	if err != nil {
		path = t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(path) })
	first := openDirectory(t, path)
	must(t, first.Write(numberedFiles(0)))
	first.Close()

	stop, generationsRead := make(chan struct{}), make(chan int)
	go func() {
		seen := map[string]bool{}
		for {
			select {
			case <-stop:
				generationsRead <- len(seen)
				return
			default:
				seen[checkGeneration(t, path)] = true
			}
		}
	}()
	kills := 0
	for written := 0; written < updates && !t.Failed(); kills++ {
		written += writeUntilKilled(t, path)
		checkGeneration(t, path)
	}
	close(stop)
	read := <-generationsRead
	t.Logf("%d updates, %d kills, %d generations read", updates, kills, read)
	if read < kills/2 {
		t.Errorf("the reader saw only %d generations", read)
	}
}

func writeUntilKilled(t *testing.T, path string) (written int) {
	writer := exec.Command(os.Args[0], helperFlag, "write", path)
	writer.Stderr = os.Stderr
	output, err := writer.StdoutPipe()
	must(t, err)
	must(t, writer.Start())
	for lines, last := bufio.NewScanner(output), 1+rand.N(100); lines.Scan(); {
		if written++; written == last {
			time.AfterFunc(rand.N(time.Millisecond), func() { _ = writer.Process.Kill() })
		}
	}
	if _ = writer.Wait(); writer.ProcessState.Exited() {
		t.Error("the writer ended before it was killed")
	}
	return written
}

// checkGeneration resolves the link once. The test's writer gives readers little
// grace, so a replaced generation may vanish; the current one may not.
func checkGeneration(t *testing.T, path string) string {
	generation, err := os.Readlink(filepath.Join(path, dataLink))
	if err != nil {
		t.Error(err)
	}
	number, _ := strconv.Atoi(readFile(filepath.Join(path, generation, "number")))
	for key, want := range numberedFiles(number) {
		got, err := os.ReadFile(filepath.Join(path, generation, key))
		if err == nil && bytes.Equal(got, want) {
			continue
		}
		_, numberErr := os.Stat(filepath.Join(path, generation, "number"))
		current, _ := os.Readlink(filepath.Join(path, dataLink))
		if vanished := err != nil || numberErr != nil; !vanished || current == generation {
			t.Errorf("%s/%s is torn or mixed: %d bytes, %v", generation, key, len(got), err)
		}
	}
	return generation
}
