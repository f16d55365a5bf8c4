package rotation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/evict"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

func (r *Run) pace() roll.Pace {
	pace := roll.Pace{MaxSurge: intstr.FromString("20%"), Patience: r.patienceWithPods(), ForcePods: r.options.Overrides.ForcePods}
	if r.state.Strategy == phases.Emergency {
		pace.MasterInterval = 10 * time.Second
		pace.NodeInterval = 2 * time.Minute
		pace.MaxUnavailable = intstr.FromString("10%")
	}
	pace.MasterInterval = *cmp.Or(r.options.MasterInterval, &pace.MasterInterval)
	pace.NodeInterval = *cmp.Or(r.options.NodeInterval, &pace.NodeInterval)
	pace.MaxSurge = *cmp.Or(r.options.MaxSurge, &pace.MaxSurge)
	pace.MaxUnavailable = *cmp.Or(r.options.MaxUnavailable, &pace.MaxUnavailable)
	pace.WaitForJobs = *cmp.Or(r.options.WaitForJobs, new(r.patience()))
	return pace
}

// DefaultWaitTimeout is how long nothing may advance, unless the options say otherwise.
const DefaultWaitTimeout = 15 * time.Minute

func (r *Run) patience() time.Duration { return cmp.Or(r.options.WaitTimeout, DefaultWaitTimeout) }

// patienceWithPods allows for the time in which a Service's load balancer takes up a new target, and nothing else advances.
func (r *Run) patienceWithPods() time.Duration {
	if len(r.edges.Kube.Services()) > 0 {
		return r.patience() + r.balancerDelay()
	}
	return r.patience()
}

func (r *Run) roller(trust phases.Trust) *roll.Roller {
	return &roll.Roller{
		Cloud: r.edges.Cloud, Kube: r.judged(evict.Ordinary), Progress: r.edges.Progress,
		Rotation: rollTo{r, trust}, Pace: r.pace(), Mending: r.state.Rollback != nil,
	}
}

func (r *Run) masterRoller(trust phases.Trust) *roll.Roller {
	kind := evict.Masters
	if masters := slices.DeleteFunc(slices.Clone(r.edges.Cluster.Groups), func(group kops.InstanceGroup) bool { return group.Role != kops.ControlPlane }); len(masters) == 1 {
		kind = evict.OnlyMaster
	}
	roller := r.roller(trust)
	roller.Kube = r.judged(kind)
	return roller
}

// rollTo serves a roll that brings machines to a point of trust.
type rollTo struct {
	*Run
	trust phases.Trust
}

func (t rollTo) Survey(ctx context.Context) (roll.Fleet, error) {
	fleet, err := t.survey(ctx, t.trust)
	if err == nil {
		t.recent = recentFleet{roll.Fleet{Machines: slices.Clone(fleet.Machines)}, time.Now()}
		t.noteWorking(roll.Judged(fleet))
	}
	return fleet, err
}

func (t rollTo) Guard(ctx context.Context) error { return t.converge(ctx) }

func (t rollTo) SurveyMasters(ctx context.Context) (roll.Fleet, error) {
	return t.surveyMasters(ctx, t.trust)
}

func (t rollTo) Unready(ctx context.Context, masters []cloud.Instance) map[string]string {
	return t.prober.Unready(ctx, masters)
}

func (t rollTo) Ending(ctx context.Context, machines []roll.Machine) error {
	return t.journal.save(ctx, func(state *checkpoint) {
		state.record(machines)
		// Until that master is gone it may sign tokens, and encrypt, with the old keys.
		if promoting(t.trust) && slices.ContainsFunc(machines, func(machine roll.Machine) bool { return machine.Role.IsMaster() }) {
			state.Marks.Tokens, state.Marks.Rewritten = nil, false
		}
	})
}

// promoting is true from the new keys' first signature until the old are distrusted.
func promoting(trust phases.Trust) bool {
	return trust == phases.Promoted || trust == phases.NodesNarrowed
}

func (t rollTo) Ended(machines []roll.Machine) {
	for _, machine := range machines {
		t.ended[machine.ID] = true
	}
	t.journal.edit(func(state *checkpoint) { state.record(machines) })
}

func (t rollTo) LastEnded(master bool) time.Time {
	for _, replaced := range slices.Backward(t.state.Audit.Replaced) {
		if replaced.Master == master {
			return replaced.At
		}
	}
	return time.Time{}
}

// record puts machines last in the list of those replaced, once each.
func (c *checkpoint) record(machines []roll.Machine) {
	again := map[string]bool{}
	for _, machine := range machines {
		again[machine.ID] = true
	}
	c.Audit.Replaced = slices.DeleteFunc(c.Audit.Replaced, func(earlier report.Replacement) bool { return again[earlier.Instance] })
	for _, machine := range machines {
		c.Audit.Replaced = append(c.Audit.Replaced, report.Replacement{
			Instance: machine.ID, Group: machine.InstanceGroup, Master: machine.Role.IsMaster(), Phase: string(c.next()), At: time.Now().UTC(),
		})
	}
}

func (r *Run) replaceMasters(ctx context.Context, trust phases.Trust) error {
	began, before := time.Now(), len(r.state.Audit.Replaced)
	if err := r.masterRoller(trust).Masters(ctx); err != nil {
		return err
	}
	if replaced := len(r.state.Audit.Replaced) - before; replaced > 0 {
		r.took.master = time.Since(began) / time.Duration(replaced)
	}
	r.mastersPromoted = promoting(trust)
	if err := r.releaseDrift(ctx); err != nil {
		return err
	}
	if promoting(trust) && r.state.rotates(phases.ServiceAccount) {
		if err := r.mark(ctx, tokensMark); err != nil {
			return err
		}
	}
	// Promotion outdates every node's user data, and a pause may follow it.
	if trust == phases.Promoted && r.reaches(kops.Node) {
		return r.awaitNodePools(ctx, trust)
	}
	return nil
}

func (r *Run) replaceNodes(ctx context.Context, trust phases.Trust) error {
	fleet, err := r.survey(ctx, trust)
	if err != nil {
		return err
	}
	due := func(machine roll.Machine) bool { return !machine.Role.IsMaster() && machine.Stale != "" }
	if err := refusal("replace nodes", r.barePodsOn(fleet, due)); err != nil {
		return err
	}
	if err := r.roller(trust).Nodes(ctx, fleet); err != nil {
		return err
	}
	// Even a NodePool with no node must be right for its next.
	if err := r.awaitNodePools(ctx, trust); err != nil || !usesKarpenter(fleet) {
		return err
	}
	return r.roller(trust).NodeClaims(ctx)
}

func (r *Run) terminateMasters(ctx context.Context, trust phases.Trust) error {
	if err := r.roller(trust).TerminateMasters(ctx); err != nil {
		return err
	}
	r.synced = false
	if err := r.awaitAPI(ctx); err != nil {
		return err
	}
	return r.roller(trust).DeleteDeadNodes(ctx)
}

func (r *Run) terminateNodes(ctx context.Context, trust phases.Trust) error {
	if err := r.awaitNodePools(ctx, trust); err != nil {
		return err
	}
	return r.roller(trust).TerminateNodes(ctx)
}
