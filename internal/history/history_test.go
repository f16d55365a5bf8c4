package history

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/audit"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/store/storetest"
)

func newRecords() (Records, *storetest.Memory) {
	bucket := &storetest.Memory{}
	return Records{bucket, &kops.Cluster{Name: "lab.k8s.local", Spec: kops.Spec{ConfigBase: "s3://state/lab.k8s.local"}}}, bucket
}

func sample(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// released is a checkpoint as the first release stored it.
func released(t *testing.T) []byte { return sample(t, "../checkpoint/testdata/checkpoint-v1.json") }

func releasedState(t *testing.T) *checkpoint.State {
	state, err := checkpoint.Parse(released(t), "lab.k8s.local")
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func TestEveryRotationIsListedAndFound(t *testing.T) {
	records, bucket := newRecords()
	begun := func(id string, year int, edit func(*checkpoint.State)) []byte {
		state := releasedState(t)
		state.ID, state.Audit.Runs[0].StartedAt = id, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		data, _ := state.With(edit).Encode()
		return data
	}
	latest := begun("now", 2030, func(s *checkpoint.State) { s.Past = map[string]bool{"leak": true, "renamed": false, "lost": true} })
	bucket.Set(records.url("checkpoint.json"), latest)
	for name, data := range map[string][]byte{
		"now.json":             latest,
		"20261225-155026.json": released(t),
		"leak.json":            begun("leak", 2028, func(s *checkpoint.State) { s.Audit.Plans = []checkpoint.EarlierPlan{{RotationID: "renamed"}} }),
		"cut.json":             released(t)[:100],
		"newer.json":           []byte(`{"version": 99}`),
		"notes.txt":            nil,
	} {
		bucket.Set(records.url("history", name), data)
	}

	history, err := records.List(t.Context())
	var listed []string
	for _, rotation := range history.Rotations {
		listed = append(listed, fmt.Sprint(rotation.ID, " ", rotation.Error == ""))
	}
	if want := []string{"now true", "leak true", "20261225-155026 true", "cut false", "lost false", "newer false"}; !slices.Equal(listed, want) || fault.KindOf(err) != fault.Failed {
		t.Errorf("got %q and %v", listed, err)
	}
	for id, want := range map[string]string{
		"now": "the latest", "20261225-155026": "found 20261225-155026", "renamed": "found leak",
		"cut": "is damaged", "lost": "is missing", "newer": "format version 99", "../checkpoint": "no rotation named",
	} {
		got := "the latest"
		if state, err := records.Earlier(t.Context(), id); err != nil {
			got = err.Error()
		} else if state != nil {
			got = "found " + state.ID
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}

	bucket.Set(records.url("checkpoint.json"), []byte("{"))
	history, err = records.List(t.Context())
	if state, _ := records.Earlier(t.Context(), "leak"); state == nil || err == nil || history.Rotations[0].Error == "" || history.Rotations[1].ID != "now" {
		t.Errorf("a damaged checkpoint hides the others: %+v, %v", history, err)
	}
}

func TestStoredSamplesOpenWhole(t *testing.T) {
	wantNothingLost[refusals](t, "refusals-v1.json")
	wantNothingLost[evictionPart](t, "evictions-v1.json")
}

func wantNothingLost[File any](t *testing.T, name string) {
	records, bucket := newRecords()
	stored := sample(t, "testdata/"+name)
	bucket.Set(name, stored)
	file, _, err := read[File](t.Context(), records, name)
	if written, _ := json.MarshalIndent(file, "", " "); err != nil || !bytes.Equal(append(written, '\n'), stored) {
		t.Errorf("%s came back as %s: %v", name, written, err)
	}
}

func TestRefusalsAreBoundedAndNeverOverwrittenUnread(t *testing.T) {
	records, bucket := newRecords()
	state := releasedState(t)
	status := audit.Record(state, false)
	full, _ := json.Marshal(refusals{version, make([]checkpoint.Run, keptRefusals)})
	bucket.Set(records.refusalsURL(status), full)
	if err := records.NoteRefusal(t.Context(), state, checkpoint.Run{Cause: "one more"}); err != nil {
		t.Fatal(err)
	}
	if records.AddRefusals(t.Context(), &status); len(status.Refusals) != keptRefusals || status.Refusals[keptRefusals-1].Cause != "one more" {
		t.Errorf("%d are kept", len(status.Refusals))
	}
	bucket.Set(records.refusalsURL(status), []byte(`{"version": 2}`))
	records.AddRefusals(t.Context(), &status)
	if err := records.NoteRefusal(t.Context(), state, checkpoint.Run{}); err == nil || len(status.Gaps) != 1 {
		t.Errorf("a newer file gave %v, and the gaps %q", err, status.Gaps)
	}
}

func TestEveryEvictionIsKeptThoughWritesFail(t *testing.T) {
	const pods = 8 * evictionsPerPart
	records, bucket := newRecords()
	writes := 0
	bucket.AroundPut = func(_ context.Context, _ string, deliver func() error) error {
		lost := fault.Failed.Errorf("the connection was cut")
		switch writes++; writes % 5 {
		case 0:
			return lost
		case 1:
			_ = deliver()
			return lost
		}
		return deliver()
	}
	run := report.Run{StartedAt: time.Now()}
	log, another := records.LogEvictions(run.StartedAt), records.LogEvictions(run.StartedAt.Add(time.Hour))
	another.Add(Eviction{Pod: "of another rotation"})
	_ = another.Flush(t.Context())
	name := func(i int) string { return fmt.Sprintf("payments/ledger-7d9c6b5f4-%06d", i) }
	for i := range pods {
		if log.Add(Eviction{Pod: name(i), Workload: "Deployment payments/ledger", Node: "i-0123456789abcdef0", Phase: "reissue", At: run.StartedAt}); i%1700 == 0 {
			_ = log.Flush(t.Context())
		}
	}
	bucket.AroundPut = nil
	if err := log.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	log.Add(Eviction{Pod: "as the run was killed"})

	status := report.Status{Runs: []report.Run{run}, Evicted: log.Count()}
	if err := records.AddEvictions(t.Context(), &status); err != nil || len(status.Evictions) != pods || !slices.Equal(status.Gaps, []string{"the names of 1 of the 16001 evicted pods"}) {
		t.Fatalf("%d are listed, with the gaps %q: %v", len(status.Evictions), status.Gaps, err)
	}
	for i, eviction := range status.Evictions {
		if eviction.Pod != name(i) {
			t.Fatalf("number %d is %s", i, eviction.Pod)
		}
	}
	urls, _ := bucket.List(t.Context(), records.url("evictions"))
	if first, _ := bucket.Get(t.Context(), urls[0]); len(first.Data) > 500<<10 {
		t.Errorf("one write has %d bytes", len(first.Data))
	}
}
