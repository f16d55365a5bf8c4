// Package history reads the record of every rotation, and keeps the parts of it that do not fit the checkpoint.
package history

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"rotator/internal/audit"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/journal"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/words"
)

const parallelReads = 8

// Records are those of one cluster.
type Records struct {
	Store   store.Store
	Cluster *kops.Cluster
}

func (r Records) url(parts ...string) string {
	return r.Cluster.URL(append([]string{journal.Folder}, parts...)...)
}

// nameOf names a run, or by its first run a rotation, whose ID an escalation may change.
func nameOf(startedAt time.Time) string { return startedAt.UTC().Format("20060102T150405.000000000Z") }

func (r Records) header(kind string) report.Header {
	return report.Header{Version: report.Version, Kind: kind, Cluster: r.Cluster.Name}
}

func (r Records) latest(ctx context.Context) (journal.Stored, error) {
	opened, err := journal.Open(ctx, r.Store, r.Cluster)
	if err != nil {
		return journal.Stored{}, err
	}
	return opened.Stored(), nil
}

// Latest says where the latest rotation stands. It reads neither keys nor machines, so it is cheap to repeat.
func (r Records) Latest(ctx context.Context) (report.Status, error) {
	stored, err := r.latest(ctx)
	if err != nil {
		return report.Status{}, err
	}
	status := audit.Record(stored.State, stored.LeaseHeld())
	status.Header = r.header("status")
	r.AddRefusals(ctx, &status)
	return status, nil
}

// earlier is one file of the history, with its checkpoint or the reason why there is none.
type earlier struct {
	id    string
	state *checkpoint.State
	err   error
}

// readEarlier leaves out the latest rotation, whose copy is made just before the next begins.
func (r Records) readEarlier(ctx context.Context, latest *checkpoint.State) ([]earlier, error) {
	urls, err := r.Store.List(ctx, r.url("history"))
	if err != nil {
		return nil, err
	}
	urls = slices.DeleteFunc(urls, func(url string) bool {
		return path.Ext(url) != ".json" || latest != nil && path.Base(url) == latest.ID+".json"
	})
	files := make([]earlier, len(urls))
	var reading errgroup.Group
	reading.SetLimit(parallelReads)
	for i, url := range urls {
		reading.Go(func() error {
			files[i].id = strings.TrimSuffix(path.Base(url), ".json")
			files[i].state, files[i].err = r.readFile(ctx, url)
			return nil
		})
	}
	_ = reading.Wait()
	if latest != nil {
		for id := range latest.Past {
			if !answersTo(latest, id) && !slices.ContainsFunc(files, func(file earlier) bool { return file.answersTo(id) }) {
				files = append(files, earlier{id: id, err: fault.Failed.Errorf("%s is missing", r.url("history", id+".json")).WithHint(restoreHint)})
			}
		}
	}
	return files, context.Cause(ctx)
}

const restoreHint = "restore it, for instance from the bucket's earlier versions"

func (r Records) readFile(ctx context.Context, url string) (*checkpoint.State, error) {
	object, err := r.Store.Get(ctx, url)
	if err != nil {
		return nil, err
	}
	state, err := checkpoint.Parse(object.Data, r.Cluster.Name)
	if _, newer := errors.AsType[checkpoint.NewerError](err); newer {
		return nil, fault.Refused.Errorf("%s %w", url, err).WithHint("use the newer rotator that wrote it")
	}
	if err != nil {
		return nil, fault.Refused.Errorf("%s is damaged: %w", url, err).WithHint(restoreHint)
	}
	return state, nil
}

func (e earlier) answersTo(id string) bool { return e.id == id || answersTo(e.state, id) }

// answersTo counts the name that a rotation had before an escalation too.
func answersTo(state *checkpoint.State, id string) bool {
	return state != nil && (state.ID == id || slices.ContainsFunc(state.Audit.Plans, func(plan checkpoint.EarlierPlan) bool { return plan.RotationID == id }))
}

// Earlier returns the final checkpoint of the rotation with this name, or nil if that is the latest one.
func (r Records) Earlier(ctx context.Context, id string) (*checkpoint.State, error) {
	latest, latestErr := r.latest(ctx) // its damage need not hide the others
	if answersTo(latest.State, id) {
		return nil, nil
	}
	files, err := r.readEarlier(ctx, latest.State)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(files, func(file earlier) bool { return file.answersTo(id) }); i >= 0 {
		return files[i].state, files[i].err
	}
	if latestErr != nil {
		return nil, latestErr
	}
	known := words.Map(files, func(file earlier) string { return file.id })
	if latest.State != nil {
		known = slices.Insert(known, 0, latest.State.ID)
	}
	unknown := fault.Usage.Errorf("no rotation named %q is on record", id)
	if len(known) == 0 {
		return nil, unknown.WithHint("%s has none at all; check --name", r.Cluster.Name)
	}
	return nil, unknown.WithHint("`rotator history` lists them: %s", words.Some(known))
}

// List returns every rotation, the latest first. One that cannot be read is a row, and an error as well.
func (r Records) List(ctx context.Context) (report.History, error) {
	latest, latestErr := r.latest(ctx)
	files, err := r.readEarlier(ctx, latest.State)
	if err != nil {
		return report.History{}, err
	}
	history := report.History{Header: r.header("history")}
	var unread []string
	for _, file := range files {
		if file.err != nil {
			unread = append(unread, file.id)
			history.Rotations = append(history.Rotations, report.Rotation{ID: file.id, Error: file.err.Error()})
		} else {
			history.Rotations = append(history.Rotations, audit.Row(file.state, audit.Record(file.state, false)))
		}
	}
	slices.SortFunc(history.Rotations, func(a, b report.Rotation) int {
		return cmp.Or(b.StartedAt.Compare(a.StartedAt), cmp.Compare(a.ID, b.ID))
	})
	if latest.State != nil {
		status := audit.Record(latest.State, latest.LeaseHeld())
		r.AddRefusals(ctx, &status)
		history.Rotations = slices.Insert(history.Rotations, 0, audit.Row(latest.State, status))
	}
	if latestErr == nil && len(unread) > 0 {
		slices.Sort(unread)
		return history, fault.Failed.Errorf("the record of %s cannot be read", words.Some(unread)).WithHint("the report gives the cause")
	}
	if latestErr != nil {
		history.Rotations = slices.Insert(history.Rotations, 0, report.Rotation{Error: latestErr.Error()})
	}
	return history, latestErr
}
