package check

import (
	"encoding/json"
	"fmt"
	"testing"

	"rotator/internal/checkpoint"
)

func TestStoredLaunchesOpenAndCompare(t *testing.T) {
	const stored = `{"version":1,"launches":{"masters":{"config":"a","template":"b"},"nodes":{"config":"c","template":"d"},"spot":{"config":"e"}}}`
	var state checkpoint.State
	if err := json.Unmarshal([]byte(stored), &state); err != nil {
		t.Fatal(err)
	}
	now := map[string]checkpoint.LaunchDigest{"masters": {Config: "other", Template: "b"}, "nodes": {Config: "c", Template: "other"}, "spot": {Config: "e", Template: ""}, "added": {Config: "f", Template: "g"}}
	var got string
	for _, group := range ChangedLaunches(state.Launches, now) {
		got += fmt.Sprintf("%s: %s. ", group.Name, group.Reason)
	}
	if got != "masters: the nodeup config. nodes: the launch template. " {
		t.Errorf("got %q", got)
	}
}
