package integration

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// runTool runs a program of this machine, outside any lab.
func runTool(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// releaseArchive runs `make dist` for this machine alone, because each other target compiles for minutes.
func releaseArchive(t *testing.T) string {
	t.Helper()
	work := t.TempDir()
	dist, config := filepath.Join(work, "dist"), filepath.Join(work, "goreleaser.yaml")
	host := runtime.GOOS + "_" + runtime.GOARCH
	shipped, targets := fileContent(t, "../.goreleaser.yaml"), regexp.MustCompile(`targets: \[.*\b`+host+`\b.*\]`)
	if !targets.MatchString(shipped) {
		t.Fatalf(".goreleaser.yaml has no list of targets with %s", host)
	}
	hostOnly := targets.ReplaceAllString(shipped, "targets: ["+host+"]")
	putFile(t, config, hostOnly+"dist: "+dist+"\n")
	runTool(t, "..", nil, "make", "dist", "DIST_CONFIG="+config)

	sum, name, _ := strings.Cut(strings.TrimSpace(fileContent(t, filepath.Join(dist, "checksums.txt"))), "  ")
	archive := filepath.Join(dist, name)
	if sum != fileSHA256(t, archive) {
		t.Fatalf("checksums.txt does not match %s", name)
	}
	// tar fails if one of these is missing.
	runTool(t, work, nil, "tar", "-xzf", archive, "rotator", "LICENSE", "docs/commands.md", "deploy/iam/rotate.json", "deploy/github/rotate.yml", "deploy/github/rotator/run.sh")
	binary := must(elf.Open(filepath.Join(work, "rotator")))(t)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	version := strings.Fields(runTool(t, work, nil, "./rotator", "version"))[1]
	if want := "rotator_" + version + "_" + host + ".tar.gz"; name != want {
		t.Errorf("the archive is %s, but its binary belongs in %s", name, want)
	}
	return archive
}

// installedArchive packs what `go install` makes of a fresh clone, and removes the clone.
// The clone is of the last commit, so it lacks edits that are not committed.
func installedArchive(t *testing.T) string {
	t.Helper()
	work := t.TempDir()
	clone := filepath.Join(work, "clone")
	runTool(t, "..", nil, "git", "clone", "--quiet", ".", clone)
	runTool(t, clone, []string{"GOBIN=" + work}, "go", "install", "./cmd/rotator")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	runTool(t, work, nil, "tar", "-czf", "installed.tar.gz", "rotator")
	return filepath.Join(work, "installed.tar.gz")
}
