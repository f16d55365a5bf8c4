package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// nodeRoll carries out what a schedule.Nodes decides.
type nodeRoll struct {
	*Roller
	scheduler *schedule.Nodes
}

// Nodes replaces the stale nodes of groups, beginning from a fresh survey.
func (r *Roller) Nodes(ctx context.Context, roster Roster) error {
	r.see(roster, 0)
	n := nodeRoll{r, schedule.NewNodes(r.timings())}
	err := r.until(ctx, n.look)
	r.giveBack(ctx, err, n.scheduler.Drains())
	return err
}

func (n nodeRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := n.reap(ctx); reaped || err != nil {
		return lookAgain, err
	}
	permits := schedule.NodePermits{Drain: n.ask(permit.DrainNode), Replace: n.ask(permit.ReplaceNode)}
	round, warm, outcome := n.scheduler.Look(n.picture(), permits)
	if round == nil {
		if err := n.guardAndTerminate(ctx, warm); err != nil {
			return lookAgain, err
		}
		return n.end(ctx, outcome)
	}
	n.count("nodes", n.scheduler.Tally)
	answers, err := n.answer(ctx, round.Questions())
	if err != nil {
		return wait.State{}, err
	}
	actions := round.Decide(answers)
	if err := n.prepare(ctx, actions); err != nil {
		return wait.State{}, err
	}
	surgeErr := n.surge(ctx, actions.Detach, permits.Replace) // kept for later, so that it leaves no node half drained
	if actions.DetachFirst {
		if err := n.mark(ctx, actions.Marks); err != nil {
			return wait.State{}, err
		}
	}
	terminated, drainErr := n.drain(ctx)
	if err := cmp.Or(surgeErr, drainErr, n.setAside(ctx, round)); err != nil || terminated {
		return lookAgain, err
	}
	return n.end(ctx, round.Outcome())
}

func (n nodeRoll) answer(ctx context.Context, questions schedule.Questions) (answers schedule.Answers, err error) {
	if questions.Held {
		if answers.Held, err = n.held(ctx); err != nil {
			return answers, err
		}
	}
	answers.LaunchFailures, answers.Healthy = map[string]string{}, map[string][]string{}
	for _, group := range questions.Launches {
		answers.LaunchFailures[group], _ = n.Cloud.LaunchFailure(ctx, group) // without an answer the roll just keeps waiting
	}
	for _, balancer := range questions.Balancers {
		targets, err := n.targetsOf(ctx, balancer)
		if err != nil {
			return answers, err
		}
		for id, state := range targets {
			if state == cloud.Healthy && !n.detached[id] && !n.ended[id] {
				answers.Healthy[balancer] = append(answers.Healthy[balancer], id)
			}
		}
	}
	return answers, nil
}

func (r *Roller) held(ctx context.Context) (map[string]bool, error) {
	byBudgets, err := r.Kube.HeldNodes(ctx)
	if err != nil {
		return nil, err
	}
	p := r.picture()
	p.Judge = r.Rotation.Judge()
	return schedule.Held(p, byBudgets), nil
}

// prepare carries out the actions that come before any node is taken out of service.
func (n nodeRoll) prepare(ctx context.Context, actions schedule.NodeActions) error {
	for _, warning := range actions.Warnings {
		n.Progress.Warn(warning)
	}
	for _, balancer := range slices.Sorted(maps.Keys(actions.Record)) {
		if err := n.Rotation.NoteBalancer(ctx, balancer, actions.Record[balancer]); err != nil {
			return err
		}
		n.scheduler.Recorded(balancer, actions.Record[balancer])
	}
	if err := n.uncordonOnce(ctx, actions.Uncordon); err != nil || actions.DetachFirst {
		return err
	}
	return n.mark(ctx, actions.Marks)
}

func (n nodeRoll) mark(ctx context.Context, marks map[string]kube.NodeMark) error {
	err := wait.Each(ctx, slices.Sorted(maps.Keys(marks)), func(name string) error { return n.Kube.MarkNode(ctx, name, marks[name]) })
	if err == nil {
		n.scheduler.Marked(marks)
	}
	return err
}

func (n nodeRoll) surge(ctx context.Context, detaches []schedule.Detach, permitted schedule.Permit) error {
	if len(detaches) == 0 {
		return nil
	}
	if err := n.guardUnlessWithin(ctx, guardServes); err != nil || n.withdrawn(permitted) {
		return err
	}
	var failure error
	for _, detach := range detaches {
		if err := n.Cloud.Detach(ctx, detach.Group.Name, detach.IDs); err != nil {
			n.forgetCloud() // it may have happened all the same, or an instance may be gone
			failure = cmp.Or(failure, err)
			continue
		}
		n.remember(n.detached, detach.IDs)
		n.scheduler.Detached(detach, time.Now())
		n.Progress.Info(fmt.Sprintf("%s is launching replacements for %s", detach.Group.InstanceGroup, words.Some(detach.IDs)))
	}
	return failure
}

// drain advances the drains, and terminates the nodes that are empty.
func (n nodeRoll) drain(ctx context.Context) (terminated bool, err error) {
	failure := n.advance(ctx, n.scheduler.Drains(), true)
	drained := n.scheduler.Drained()
	if len(drained) == 0 {
		return false, failure
	}
	if err = n.guardAndTerminate(ctx, drained); err == nil {
		n.scheduler.Terminated(time.Now())
	}
	return true, errors.Join(err, failure)
}

func (n nodeRoll) setAside(ctx context.Context, round *schedule.Round) error {
	round.Now = time.Now()
	asides, freed := round.Asides()
	n.busy = n.busy || freed
	for _, aside := range asides {
		if err := n.uncordon(ctx, aside.Uncordon); err != nil {
			return err
		}
		if aside.Done(); aside.Note != "" {
			n.Progress.Info(aside.Note)
		}
	}
	return nil
}
