package checkpoint

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// What an earlier release stored must open whole, so these samples never change.
// The checkpoint is one from the lab, shortened, with the optional fields filled in.

func TestStoredCheckpointsOpenWhole(t *testing.T) {
	for _, sample := range []string{
		"checkpoint-v1.json", "checkpoint-v1-earlier-plans.json", "checkpoint-v1-etcd-keys.json", "checkpoint-v1-causes.json",
		"checkpoint-v2.json", "checkpoint-v2-bridged.json",
	} {
		stored, err := os.ReadFile("testdata/" + sample)
		if err != nil {
			t.Fatal(err)
		}
		state, err := Parse(stored, "lab.k8s.local")
		if err != nil {
			t.Fatal(err)
		}
		wantNothingLost(t, stored, state)
	}
}

func wantNothingLost(t *testing.T, stored []byte, read *State) {
	t.Helper()
	written, err := json.Marshal(read)
	if err != nil {
		t.Fatal(err)
	}
	var want, got map[string]any // whatever the types of today leave out must show
	if json.Unmarshal(stored, &want) != nil || json.Unmarshal(written, &got) != nil {
		t.Fatal("it is not JSON")
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("written back, it differs:\n%s", diff)
	}
}
