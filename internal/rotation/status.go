package rotation

import (
	"context"
	"slices"

	"rotator/internal/audit"
	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/report"
)

// Status says where the latest rotation stands.
func Status(ctx context.Context, edges Edges) (report.Status, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return report.Status{}, err
	}
	if r.State() == nil {
		return report.Status{Header: r.header("status"), State: report.NeverRotated, Condition: report.IsAbsent}, nil
	}
	return r.status(ctx, r.journal.Stored().LeaseHeld()), nil
}

// EarlierStatus is the audit record of an earlier rotation, with the state that its keys are in today.
func EarlierStatus(ctx context.Context, edges Edges, earlier *checkpoint.State) (report.Status, error) {
	o, err := openAt(ctx, edges, earlier)
	if err != nil {
		return report.Status{}, err
	}
	status := o.follow(intent.Look(o.credentials.Offers, earlier)).status(ctx, false)
	status.Superseded = true
	return status, nil
}

func (r *Run) status(ctx context.Context, running bool) report.Status {
	status := audit.Status(r.Course, running)
	status.Header, status.Credentials, status.NotRotated = r.header("status"), r.credentials.Reports(), r.notRotated()
	if r.State().Finished() {
		return status
	}
	inventory, _ := r.edges.Cloud.Inventory(ctx) // a status is still worth having without the cloud
	for _, instance := range inventory.Instances {
		if instance.Detached && instance.Alive() {
			status.Detached = append(status.Detached, instance.ID)
		}
	}
	return status
}

func (r *Run) notRotated() []report.Subject {
	return slices.Concat(r.credentials.NotChosen(), r.credentials.NeverRotated())
}

// NotRotated lists what a plain rotation does not replace in this cluster.
func NotRotated(ctx context.Context, edges Edges) ([]report.Subject, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return nil, err
	}
	return slices.Concat(r.credentials.OnlyWhenAsked(), r.credentials.NeverRotated()), nil
}
