package credential

import (
	"context"
	"maps"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/observe"
	"rotator/internal/report"
)

// inObjects is what the credentials that live in Kubernetes objects have in common.
//
// Each has an archive of its own, written just before its first change: an emergency
// writes the rotation's archive while the API, which has their old values, may be down.
type inObjects struct {
	*Scope
	name string
	// values is nil until they have been archived and read.
	values map[string]pair
}

// archivedMoment tells an archive that was lost from one that was never written.
const archivedMoment = "archived"

func (o *inObjects) archiveName() string { return o.state().Archive + "-" + o.name }

// reread leaves the values nil if nothing has been changed.
func (o *inObjects) reread(ctx context.Context) error {
	if o.values != nil {
		return nil
	}
	read, err := o.loadArchive(ctx, o.archiveName())
	switch {
	case err != nil:
		return err
	case read != nil && read.Rotation == o.state().ID && len(read.Values) > 0:
		o.values = read.Values
	case read != nil || o.moment(archivedMoment) != nil:
		return fault.Refused.Errorf("the kOps secret %s, which holds the old and new %s, has vanished or is damaged", o.archiveName(), o.name).
			WithHint(restoreArchive + ", or let --escalate replace the credentials afresh")
	}
	return nil
}

// keep archives what collect returns, unless that is done. A rollback that finds no archive has nothing to undo.
func (o *inObjects) keep(ctx context.Context, collect func() (map[string]pair, error)) error {
	if err := o.reread(ctx); err != nil {
		return err
	}
	if o.values == nil && !o.direction().Back {
		values, err := collect()
		if err != nil || len(values) == 0 {
			return err
		}
		if err := o.writeArchive(ctx, o.archiveName(), &archive{Version: archiveVersion, Rotation: o.state().ID, Values: values}); err != nil {
			return err
		}
		o.values = values
	}
	if o.values == nil || o.moment(archivedMoment) != nil {
		return nil
	}
	return o.noteMoment(ctx, archivedMoment)
}

// checkArchive also reports whether the first change is still ahead, with an API that can be asked about it.
func (o *inObjects) checkArchive(ctx context.Context) (_ []finding.Finding, isAhead bool) {
	if err := o.reread(ctx); err != nil || o.values != nil || o.direction().Back {
		return archiveFinding(err), false
	}
	glance, cancel := context.WithTimeout(ctx, observe.Glance)
	defer cancel()
	if _, err := o.API.ReadClock(glance); err != nil {
		o.Course.Note("The Kubernetes API does not answer, so nothing that stands in the way of %s was looked for.", o.name)
		return nil, false
	}
	return nil, true
}

// moment is nil unless it has been noted.
func (o *inObjects) moment(event string) *time.Time {
	if at, noted := o.state().Moments[o.name+"/"+event]; noted {
		return &at
	}
	return nil
}

// noteMoment records the API server's time for an event, and forgets the events that it undoes.
func (o *inObjects) noteMoment(ctx context.Context, event string, undoes ...string) error {
	now, err := o.API.ReadClock(ctx)
	if err != nil {
		return err
	}
	moments := map[string]time.Time{}
	maps.Copy(moments, o.state().Moments)
	moments[o.name+"/"+event] = now
	for _, undone := range undoes {
		delete(moments, o.name+"/"+undone)
	}
	return o.Journal.Save(ctx, func(state *checkpoint.State) { state.Moments = moments })
}

// proveUnchanged is for a credential that has no archive.
func (o *inObjects) proveUnchanged(row report.Check) []report.Check {
	row = notTried(row, "Kubernetes", "it was never replaced")
	if !o.direction().Back {
		row.Old, row.Detail = report.Accepted, "it has not been replaced yet"
	}
	return []report.Check{row}
}
