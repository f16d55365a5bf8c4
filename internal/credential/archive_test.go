package credential

import (
	"encoding/json"
	"testing"
)

// What an earlier release stored must open whole, so these samples never change.
func TestArchiveOfVersion1OpensWhole(t *testing.T) {
	for _, stored := range []string{
		`{"version":1,"rotation":"first","tokens":{"kube":{"old":"AQ==","new":"Ag=="}},"encryption":{"oldConfig":"Aw==","newKeyName":"rotator-first","newKey":"BA=="}}`,
		`{"version":1,"rotation":"second","values":{"dockerconfig":{"old":null,"new":"BQ=="}}}`,
	} {
		var read archive
		if err := json.Unmarshal([]byte(stored), &read); err != nil || read.Version > archiveVersion {
			t.Fatalf("version %d: %v", read.Version, err)
		}
		if written, err := json.Marshal(read); err != nil || string(written) != stored {
			t.Errorf("%s was written back as %s: %v", stored, written, err)
		}
	}
}
