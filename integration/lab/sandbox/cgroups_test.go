package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"rotator/integration/lab/proc"
)

func TestAFrozenProcessIsStopped(t *testing.T) {
	cgroups, err := MakeCgroups(fmt.Sprint("rotator-lab-test-", os.Getpid()))
	defer cgroups.Remove()
	freezer := slices.Index(cgroups.controllers, "freezer")
	if err != nil || freezer < 0 {
		t.Skipf("needs root and cgroup v1's freezer: %v", err)
	}
	first, err := proc.Start(proc.Spec{Path: "/bin/sleep", Args: []string{"60"}, Log: filepath.Join(t.TempDir(), "log")})
	if err != nil {
		t.Fatal(err)
	}
	for file, value := range map[string]string{"cgroup.procs": fmt.Sprint(first.PID()), "freezer.state": "FROZEN"} {
		if err := os.WriteFile(filepath.Join(cgroups.dirs[freezer], file), []byte(value), 0); err != nil {
			t.Fatal(err)
		}
	}
	late := time.AfterFunc(20*time.Second, cgroups.thaw)
	if cgroups.Stop(first, 0); !late.Stop() {
		t.Error("it ended only when the test thawed it")
	}
}
