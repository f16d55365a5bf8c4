package roll

import (
	"context"
	"time"

	"rotator/internal/kops"
)

// ReapFailedMasters is for when the API is away. It ends the stale masters that have had their time to boot and that
// their load balancer finds unhealthy. Without a balancer, nothing tells them from masters that are out of reach.
func (r *Roller) ReapFailedMasters(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	var failed []Machine
	for _, master := range r.machines(func(machine Machine) bool { return machine.Stale != "" }) {
		overdue := time.Since(master.LaunchedAt) > min(slowestBoot, r.Pace.Patience/2)
		if master.Role != kops.ControlPlane || !master.Alive() || !overdue || len(r.balancersOf(master)) == 0 {
			continue
		}
		healthy, err := r.healthyInABalancer(ctx, master)
		if err != nil {
			return err
		}
		if !healthy {
			failed = append(failed, master)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return r.guardAndTerminate(ctx, failed)
}
