package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"rotator/integration/lab/proc"
)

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
		return nil, errors.New("cgroup v1, and this machine has only v2")
	}
	if err := unix.Access(dirs["memory"], unix.W_OK); err != nil {
		return nil, fmt.Errorf("to write to %s: %w", dirs["memory"], err)
	}
	return dirs, nil
}

// Cgroups are a machine's, one in each hierarchy, below the lab's own.
type Cgroups struct {
	controllers, dirs []string
}

// MakeCgroups returns what it has made even with an error, so that it can be removed.
func MakeCgroups(name string) (Cgroups, error) {
	var made Cgroups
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

// Env tells a first process where to move itself, and which hierarchies to mount.
func (c Cgroups) Env() []string {
	return []string{"CGROUPS=" + strings.Join(c.dirs, " "), "HIERARCHIES=" + strings.Join(c.controllers, " ")}
}

// Stop ends the first process that runs in them. runc freezes a container to kill it, and if runc is
// killed just then, the container can never die, nor that process end. So they are thawed until it has.
func (c Cgroups) Stop(first *proc.Process, grace time.Duration) {
	var thawing sync.WaitGroup
	defer thawing.Wait()
	thawing.Go(func() {
		for {
			select {
			case <-first.Done():
				return
			case <-time.After(time.Second):
				c.thaw()
			}
		}
	})
	first.Stop(grace)
}

func (c Cgroups) thaw() {
	for _, dir := range c.tree() {
		if state, err := os.OpenFile(filepath.Join(dir, "freezer.state"), os.O_WRONLY, 0); err == nil {
			_, _ = state.WriteString("THAWED") // the cgroup may be gone by now
			state.Close()
		}
	}
}

// tree lists them with all that the kubelet made below, parents first.
func (c Cgroups) tree() (tree []string) {
	for _, dir := range c.dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				tree = append(tree, path)
			}
			return nil
		})
	}
	return tree
}

// Remove removes them all.
func (c Cgroups) Remove() {
	// A cgroup stays busy for a moment after its last process has ended.
	deadline := time.Now().Add(5 * time.Second)
	for _, dir := range slices.Backward(c.tree()) {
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
