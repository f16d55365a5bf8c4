package labtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// This runs itself again, and reads the list of opened files by which `go test` keys its cache.
func TestACachedResultDependsOnTheBuiltSources(t *testing.T) {
	const isChild = "LABTEST_CHILD"
	Binary(t, "lab")
	if os.Getenv(isChild) != "" {
		return
	}
	log := filepath.Join(t.TempDir(), "opened")
	child := exec.Command(os.Args[0], "-test.run="+t.Name(), "-test.testlogfile="+log)
	child.Env = append(os.Environ(), isChild+"=1")
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	opened, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	// No test imports the stand-in: it is only in the built program.
	if !strings.Contains(string(opened), "/integration/lab/standin\n") {
		t.Errorf("the stand-in's folder is not among:\n%s", opened)
	}
}
