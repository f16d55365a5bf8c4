package intent

import (
	"cmp"
	"regexp"
	"strings"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

var (
	validID           = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)
	errNoSuchRotation = fault.Refused.Errorf("there is no such rotation to roll back or escalate").WithHint("only the latest can be; see `rotator status`")
)

// resolver works out one course. Its state is a copy of the latest checkpoint's, or nil.
type resolver struct {
	*Course
	cluster Cluster
	state   *checkpoint.State
	// chosen is nil when the options do not say which credentials they mean.
	chosen []string
}

// Resolve decides what the options ask for. The latest checkpoint may be nil, and stays as it is.
func Resolve(options Options, cluster Cluster, latest *checkpoint.State) (*Course, error) {
	if options.ID != "" && !validID.MatchString(options.ID) {
		return nil, fault.Usage.Errorf("%q cannot be a rotation's ID", options.ID).WithHint("use up to 100 letters, digits, dots, dashes and underscores")
	}
	r := &resolver{Course: &Course{Options: options, offers: cluster.Offers}, cluster: cluster}
	r.State = func() *checkpoint.State { return r.state }
	if latest != nil {
		r.state = new(*latest)
	}
	var err error
	if r.chosen, err = r.chooseCredentials(); err != nil {
		return nil, err
	}
	if err := r.chooseCourse(); err != nil {
		return nil, err
	}
	if r.Refusal == nil {
		r.Refusal = r.checkPlanID()
	}
	// Only the first run can tell whether updating node groups alone is harmless.
	if options.NodeRolls == 2 && r.state.NodeRolls == 3 {
		r.Note("A rotation that began with three node rolls keeps them.")
	}
	if asked := options.NodeRolls; r.Kind == Resuming && asked != 0 && (asked == 1) != r.state.Bridged && r.Reach().Any(phases.PodCA) {
		r.Note("Whether a bridge spares the nodes a roll was settled when the rotation began.")
	}
	r.state.NodeRolls = max(options.NodeRolls, r.state.NodeRolls)
	r.Replan()
	if err := r.selectPhases(); err != nil {
		return nil, err
	}
	if err := r.settleWhenAndWhere(); err != nil {
		return nil, err
	}
	r.Refusal = cmp.Or(r.Refusal, r.checkApproval())
	return r.Course, nil
}

func (r *resolver) chooseCourse() error {
	latest := r.state
	meansLatest := latest != nil && (r.ID == "" || r.ID == latest.ID)
	switch {
	case latest == nil && (r.Rollback || r.Escalate), r.Rollback && !meansLatest:
		return errNoSuchRotation
	case r.Rollback:
		return r.rollBack()
	case r.Escalate:
		return r.escalate()
	case r.WhenDue != nil && (latest == nil || latest.Finished()):
		return r.startIfDue()
	case latest == nil:
		return r.start()
	case r.ID == latest.ID, meansLatest && (!latest.Finished() || r.owesLastAnnouncement()):
		return r.resume()
	}
	return r.startNext()
}

// owesLastAnnouncement means that the hook failed after verify, so that this is the same command again.
func (r *resolver) owesLastAnnouncement() bool {
	return r.cluster.HasHook && r.state.UnannouncedPhase != "" && r.state.Rollback == nil
}

func (r *resolver) checkPlanID() error {
	// A retried job of an earlier rotation is idle, and has nothing to do with the latest plan.
	if r.PlanID == "" || r.Kind == Idle || strings.EqualFold(r.PlanID, r.state.PlanID) {
		return nil
	}
	return fault.Refused.Errorf("the plan is now %s, not the reviewed %s: its cluster, strategy, credentials or starting keys differ", r.state.PlanID, r.PlanID).
		WithHint("review a new dry run and pass its plan ID")
}

// selectPhases lets --phase skip only phases that have no steps.
func (r *resolver) selectPhases() error {
	r.Last = r.Plan[len(r.Plan)-1].Name
	if typed := cmp.Or(r.Phase, r.Until); typed != "" {
		var err error
		if r.Last, err = words.Choose(string(r.state.Strategy)+" phase", typed, r.state.Strategy.Names()); err != nil {
			return err
		}
	}
	if r.state.Phases.Done(r.Last) {
		r.Kind = Idle
	}
	for _, phase := range r.Selected() {
		if r.Phase != "" && r.Refusal == nil && phase.Name != r.Last && len(phase.Steps) > 0 {
			r.Refusal = fault.Refused.Errorf("cannot run %s: %s is not done", r.Last, phase.Name).
				WithHint("run --phase %s first, or --until %s", phase.Name, r.Last)
		}
	}
	return nil
}
