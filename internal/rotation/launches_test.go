package rotation

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestStoredLaunchesOpenAndCompare(t *testing.T) {
	const stored = `{"version":1,"launches":{"masters":{"config":"a","template":"b"},"nodes":{"config":"c","template":"d"},"spot":{"config":"e"}}}`
	var state checkpoint
	if err := json.Unmarshal([]byte(stored), &state); err != nil {
		t.Fatal(err)
	}
	now := map[string]launchDigest{"masters": {"other", "b"}, "nodes": {"c", "other"}, "spot": {"e", ""}, "added": {"f", "g"}}
	var got string
	for _, group := range changedLaunches(state.Launches, now) {
		got += fmt.Sprintf("%s: %s. ", group.Name, group.Reason)
	}
	if got != "masters: the nodeup config. nodes: the launch template. " {
		t.Errorf("got %q", got)
	}
}
