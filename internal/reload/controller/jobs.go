package controller

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kinds"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// run makes a delivery's Job once, even if it is long gone before that can be recorded.
func (t *turn) run(ctx context.Context, r record.Record) (done bool, err error) {
	if t.memory.ran == r.Delivery.Run {
		return true, nil
	}
	if done, err = t.plan.Workload.Run(ctx, t.api, r); done {
		t.memory.ran = r.Delivery.Run
	}
	return done, err
}

func (t *turn) jobIsBeingReplaced() bool {
	delivery := t.plan.Delivery()
	return t.plan.Workload.Kind == kinds.Job && delivery != nil && delivery.Run != ""
}

// replace is a stand-in's turn: once its Job is gone, it makes that Job again, and goes itself.
// It never deletes the Job, or whoever may create a Job could have any other deleted.
func (t *turn) replace(ctx context.Context, id workload.ID, standIn workload.Workload) error {
	original, err := workload.Get(ctx, t.cache, id)
	delivery := record.Decode(original.Record()).Delivery
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case err == nil && delivery != nil && delivery.Run == standIn.Name:
		t.lookAgainIn(250 * time.Millisecond)
		return nil
	case err != nil && t.memory.ran == "":
		if err := standIn.RestoreOriginal(ctx, t.api); err != nil {
			return err
		}
		t.memory.ran = id.Name
	}
	return standIn.Delete(ctx, t.api)
}
