package finding

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Scripts rely on the codes, so the manual has each that is made, and no other.
func TestTheManualListsEveryFindingsCode(t *testing.T) {
	sources, err := filepath.Glob("../*/*.go")
	if err != nil {
		t.Fatal(err)
	}
	sources = slices.DeleteFunc(sources, func(path string) bool { return strings.HasSuffix(path, "_test.go") })
	made := matchesIn(t, `\b(?:Blocker|Warning)\("([a-z0-9-]+)"`, sources...)
	listed := matchesIn(t, "(?m)(?:^\\| |, )`([a-z][a-z0-9-]+)`", "../../docs/findings.md")
	if diff := cmp.Diff(made, listed); diff != "" {
		t.Errorf("- made and not listed, + listed and not made:\n%s", diff)
	}
}

func matchesIn(t *testing.T, pattern string, files ...string) []string {
	found := map[string]bool{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			found[string(match[1])] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
