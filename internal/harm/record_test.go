package harm

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A rotation that an earlier release began is judged by its record, so this sample never changes.
func TestRecordOfVersion1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	p := withNodes(3)
	if err := json.Unmarshal(stored, &p.record); err != nil {
		t.Fatal(err)
	}
	written, err := json.MarshalIndent(p.record, "", "  ")
	if diff := cmp.Diff(string(stored), string(written)+"\n"); err != nil || diff != "" {
		t.Errorf("written back, it differs: %v\n%s", err, diff)
	}
	p.deploy(web, 3, 2)
	p.silence("i-2")
	if worse, problems := p.judge().Worse(), p.judge().Machines(p.machines).Problems; len(worse) != 1 || len(problems) != 0 {
		t.Errorf("by it, %v are worse and %v do not work", worse, problems)
	}
}
