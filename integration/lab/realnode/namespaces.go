package realnode

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func openNetns(pid int) (*os.File, error) { return os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)) }

// within opens a socket inside a network namespace, where the socket then stays.
func within[Socket any](netns *os.File, open func() (Socket, error)) (socket Socket, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer home.Close()
	if err := unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, fmt.Errorf("entering a node's network: %w", err)
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprint("a thread is stuck in a node's network: ", err))
		}
	}()
	return open()
}

// hierarchies maps the controllers of each cgroup v1 hierarchy to the directory of this process's cgroup.
func hierarchies() (map[string]string, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	dirs := map[string]string{}
	for line := range strings.Lines(string(own)) {
		// A line is ID:controllers:path, and version 2's names no controllers.
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if controllers != "" {
			dirs[controllers] = filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(controllers, "name="), path)
		}
	}
	if dirs["memory"] == "" {
		// Version 2 gives no controllers to the children of a cgroup that has processes, as the caller's does.
		return nil, errors.New("real kubelets need cgroup v1, and this machine has only v2")
	}
	if err := unix.Access(dirs["memory"], unix.W_OK); err != nil {
		return nil, fmt.Errorf("real kubelets need to write to %s: %w", dirs["memory"], err)
	}
	return dirs, nil
}

// cgroups are a node's, one in each hierarchy, below the lab's own.
type cgroups struct {
	controllers, dirs []string
}

// makeCgroups returns what it has made even with an error, so that it can be removed.
func makeCgroups(name string) (cgroups, error) {
	var made cgroups
	parents, err := hierarchies()
	if err != nil {
		return made, err
	}
	for controllers, parent := range parents {
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return made, err
		}
		made.controllers, made.dirs = append(made.controllers, controllers), append(made.dirs, dir)
		// A new cpuset is empty, and takes no process until it is filled.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
					return made, err
				}
			}
		}
	}
	return made, nil
}

func (c cgroups) remove() {
	var tree []string
	for _, dir := range c.dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				tree = append(tree, path)
			}
			return nil
		})
	}
	// A cgroup stays busy for a moment after its last process has ended.
	deadline := time.Now().Add(5 * time.Second)
	for _, dir := range slices.Backward(tree) {
		err := unix.Rmdir(dir)
		for errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
			err = unix.Rmdir(dir)
		}
		if err != nil {
			log.Printf("removing the cgroup %s: %v", dir, err)
		}
	}
}
