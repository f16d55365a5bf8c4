package history

import (
	"context"
	"encoding/json"
	"errors"

	"rotator/internal/audit"
	"rotator/internal/checkpoint"
	"rotator/internal/report"
	"rotator/internal/store"
)

// keptRefusals is over a year of a nightly job's.
const keptRefusals = 400

// refusals are the runs that preflight turned away from a rotation that had begun.
// They never had the lease, and so may not write the checkpoint.
type refusals struct {
	Version int              `json:"version"`
	Runs    []checkpoint.Run `json:"runs"`
}

func (r Records) refusalsURL(status report.Status) string {
	return r.url("refusals", nameOf(status.StartedAt)+".json")
}

// NoteRefusal adds a run to those that were turned away from a rotation.
func (r Records) NoteRefusal(ctx context.Context, rotation *checkpoint.State, run checkpoint.Run) error {
	url := r.refusalsURL(audit.Record(rotation, false))
	file, stored, err := read[refusals](ctx, r, url)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	runs := append(file.Runs, run)
	data, err := json.Marshal(refusals{version, runs[max(0, len(runs)-keptRefusals):]})
	if err != nil {
		return err
	}
	_, err = store.Write(ctx, r.Store, url, data, stored)
	return err
}

// AddRefusals completes a status. It is still worth having if they cannot be read, and then says so.
func (r Records) AddRefusals(ctx context.Context, status *report.Status) {
	if len(status.Runs) == 0 {
		return
	}
	file, _, err := read[refusals](ctx, r, r.refusalsURL(*status))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		status.Gaps = append(status.Gaps, "the runs that preflight refused: "+err.Error())
	}
	audit.AddRefusals(status, file.Runs)
}
