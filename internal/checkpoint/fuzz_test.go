package checkpoint

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// A checkpoint that opens must open again, and the same, once a run has written it back.
func FuzzCheckpoint(f *testing.F) {
	samples, err := filepath.Glob("testdata/checkpoint-*.json")
	if err != nil || len(samples) == 0 {
		f.Fatalf("no samples: %v", err)
	}
	for _, sample := range samples {
		stored, err := os.ReadFile(sample)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(stored)
	}
	rewritten := func(stored []byte) ([]byte, error) {
		state, err := Parse(stored, "lab.k8s.local")
		if err != nil {
			return nil, err
		}
		return state.Encode()
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		once, err := rewritten(stored)
		if err != nil {
			return
		}
		if twice, err := rewritten(once); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("%s became %s: %v", once, twice, err)
		}
	})
}
