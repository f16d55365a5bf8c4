package rotation

import (
	"context"
	"slices"

	"rotator/internal/audit"
	"rotator/internal/report"
)

// Status says where the latest rotation stands.
func Status(ctx context.Context, edges Edges) (report.Status, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return report.Status{}, err
	}
	if r.State() == nil {
		return report.Status{Header: r.header("status"), State: report.NeverRotated}, nil
	}
	return r.status(ctx, r.journal.Stored().LeaseHeld()), nil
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

// NotRotated lists what no rotation replaces in this cluster.
func NotRotated(ctx context.Context, edges Edges) ([]report.Subject, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return nil, err
	}
	return r.credentials.NeverRotated(), nil
}
