package labtest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// binaries are built once for each test process. The go command leaves one that is up to date alone.
var binaries = map[string]func() (string, error){
	"lab": sync.OnceValues(func() (string, error) {
		return build("lab", "./integration/cmd/lab/...", []string{"go.mod", "integration/cmd", "integration/lab"})
	}),
	"rotator": sync.OnceValues(func() (string, error) {
		return build("rotator", "./cmd/rotator", []string{"go.mod", "cmd", "internal", "pkg"})
	}),
}

// Binary builds bin/lab or bin/rotator and returns its path. It skips the test under -short.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a lab, which -short leaves out")
	}
	path, err := binaries[name]()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func build(name, packages string, sources []string) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	cmd := exec.Command("go", "build", "-o", "bin/", packages)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", packages, err, output)
	}
	return filepath.Join(root, "bin", name), dependOn(root, sources)
}

// dependOn walks the sources. `go test` notes what a test opens, but not what its children do,
// and would otherwise answer from its cache after a change to a program that the test builds.
func dependOn(root string, sources []string) error {
	for _, source := range sources {
		err := filepath.WalkDir(filepath.Join(root, source), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	return nil
}
