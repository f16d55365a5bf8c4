// Package roll replaces machines. What makes one stale is the caller's business.
package roll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/progress"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

const (
	lookEvery  = time.Second
	guardEvery = 30 * time.Second
	// guardServes spares a surge from reading everything back several times a second.
	// A group takes longer than this to launch, so no guard could be much fresher.
	guardServes = 2 * time.Second
)

// Fleet is the machines that a rotation may replace.
type Fleet struct {
	Groups   []Group
	Machines []Machine
}

// Group is a cloud group with what kOps says of it.
type Group struct {
	cloud.Group
	Role   kops.Role
	Limits kops.RollingUpdate
}

// Machine is an instance and the verdict on it. One with no Group is Karpenter's.
type Machine struct {
	cloud.Instance
	Role       kops.Role
	Stale      string // why it must go; "" if it need not
	Unbootable bool   // its nodeup config is gone, so it never boots unless it has already
}

// Rotation is what a roll needs of the rotation that it serves.
type Rotation interface {
	Survey(ctx context.Context) (Fleet, error)
	SurveyMasters(ctx context.Context) (Fleet, error)
	// Guard makes sure that whatever is launched next is right.
	Guard(ctx context.Context) error
	// Unready says, by name, which of these masters' API servers are not ready.
	Unready(ctx context.Context, masters []cloud.Instance) map[string]string
	// Ending records machines before they are terminated, and Ended notes when they were.
	Ending(ctx context.Context, machines []Machine) error
	Ended(machines []Machine)
	LastEnded(master bool) time.Time
	// Judge is the judge of harm at this moment.
	Judge() harm.Judge
	// NoteBalancer records how many healthy targets a group's balancer usually has.
	NoteBalancer(ctx context.Context, name string, usual harm.Targets) error
}

// Pace is the operator's limits.
type Pace struct {
	MasterInterval time.Duration
	NodeInterval   time.Duration
	MaxSurge       intstr.IntOrString
	MaxUnavailable intstr.IntOrString
	Patience       time.Duration
	WaitForJobs    time.Duration // how long a drain waits for its Jobs
	ForcePods      bool
}

// Roller makes one roll.
type Roller struct {
	Cloud    cloud.Cloud
	Kube     kube.Cluster
	Progress progress.Reporter
	Rotation Rotation
	Pace     Pace
	// Mending is for a rollback, whose new machines may be the cure for what fails.
	Mending bool

	view
	// judge and standing are from the present look.
	judge          harm.Judge
	standing       harm.Machines
	lasting        harm.Lasting
	sawCommonCause bool
	guardedAt      time.Time
	// A roll that has replaced many times the most machines that it ever saw is going in circles.
	replaced, mostAlive int
	// What the present look did, and whether it left something that can be done at once.
	advanced, busy bool
}

// until runs look on a recent view of the fleet until it has nothing to wait for.
func (r *Roller) until(ctx context.Context, look func(context.Context) (wait.State, error)) error {
	loop := wait.Loop{Every: lookEvery, Patience: r.Pace.Patience, Changed: r.Kube.Changed, Report: r.Progress.Waiting}
	return loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		if err := r.guardUnlessWithin(ctx, guardEvery); err != nil {
			return wait.State{}, err
		}
		if err := r.survey(ctx); err != nil {
			return wait.State{}, err
		}
		r.advanced, r.busy = false, false
		r.judge = r.Rotation.Judge()
		r.standing = r.judge.Machines(Judged(r.fleet))
		state, err := look(ctx)
		state.Advanced = state.Advanced || r.advanced
		state.Within = r.nextTargetRead()
		if r.busy {
			state.Within = wait.Settle
		}
		return state, err
	})
}

// Judged returns the machines that the judge of harm looks at.
func Judged(fleet Fleet) []harm.Machine {
	machines := make([]harm.Machine, 0, len(fleet.Machines))
	for _, machine := range fleet.Machines {
		if machine.State == cloud.Running {
			machines = append(machines, harm.Machine{
				ID: machine.ID, Group: machine.InstanceGroup, Master: machine.Role.IsMaster(),
				Outgoing: machine.Stale != "" || machine.Detached, LaunchedAt: machine.LaunchedAt,
			})
		}
	}
	return machines
}

// commonCause holds everything while nodes fail together, and stops the roll if that lasts.
func (r *Roller) commonCause() (state wait.State, holds bool, err error) {
	together := r.standing.Together
	lasts := r.lasting.Lasts(together, time.Now(), r.Pace.Patience)
	if len(together) == 0 {
		return state, false, nil
	}
	names := words.Some(words.Map(together, func(problem harm.Problem) string { return problem.ID }))
	if lasts {
		err = fault.Refused.Errorf("stopped, because %s: %s", harm.CommonCause(together), names).
			WithHint("%s; then run the same command again, or pass %s", harm.CommonCauseHint, harm.Override)
	}
	// Patience starts again once, so that this is what the roll stops for.
	state = wait.State{For: names + " to recover: " + harm.CommonCause(together), Hint: harm.CommonCauseHint, Advanced: !r.sawCommonCause}
	r.sawCommonCause = true
	return state, true, err
}

func (r *Roller) guard(ctx context.Context) error {
	if err := r.Rotation.Guard(ctx); err != nil {
		return err
	}
	r.guardedAt = time.Now()
	return nil
}

func (r *Roller) guardUnlessWithin(ctx context.Context, recent time.Duration) error {
	if time.Since(r.guardedAt) < recent {
		return nil
	}
	return r.guard(ctx)
}

// mustGo includes machines that an earlier run took half out of service.
func (r *Roller) mustGo(machine Machine) bool {
	if !machine.Alive() {
		return false
	}
	if machine.Stale != "" || machine.Detached {
		return true
	}
	node, _ := r.Kube.NodeOf(machine.ID)
	return node.Mark == kube.Retiring
}

// ending records machines that are about to go, unless the roll is going in circles.
func (r *Roller) ending(ctx context.Context, machines []Machine) error {
	allowed := 3*r.mostAlive + 10 // with room for an autoscaler, and for replacements that fail to boot
	if r.replaced+len(machines) > allowed {
		return fault.Failed.Errorf("replacements keep having to be replaced, the latest being %s", describe(machines[0])).
			WithHint("find what launches machines from an outdated configuration, then run the same command again")
	}
	return r.Rotation.Ending(ctx, machines)
}

// terminate ends machines. The caller has run the guard.
func (r *Roller) terminate(ctx context.Context, machines []Machine) error {
	if err := r.ending(ctx, machines); err != nil {
		return err
	}
	ids := idsOf(machines)
	if err := r.Cloud.Terminate(ctx, ids); err != nil {
		r.forgetCloud() // it may have happened all the same
		return err
	}
	r.Rotation.Ended(machines)
	r.remember(r.ended, ids)
	r.replaced += len(machines)
	r.advanced, r.busy = true, true
	r.Progress.Info("terminated " + words.Some(words.Map(machines, describe)))
	return nil
}

func (r *Roller) guardAndTerminate(ctx context.Context, machines []Machine) error {
	unjoined := map[string]bool{}
	for _, machine := range machines {
		unjoined[machine.ID] = !r.joined(machine)
	}
	// No group launches anything for a machine that is detached.
	allDetached := !slices.ContainsFunc(machines, func(machine Machine) bool { return !machine.Detached })
	if !allDetached || time.Since(r.guardedAt) >= guardServes {
		if err := r.guard(ctx); err != nil {
			return err
		}
	}
	// The guard may have run an update of minutes, and one that joined meanwhile needs a drain.
	machines = slices.DeleteFunc(machines, func(machine Machine) bool { return unjoined[machine.ID] && r.joined(machine) })
	if len(machines) == 0 {
		return nil
	}
	return r.terminate(ctx, machines)
}

func (r *Roller) joined(machine Machine) bool {
	_, joined := r.Kube.NodeOf(machine.ID)
	return joined
}

// masterPause and nodePause are the waits that the operator's intervals still demand, if any.
func (r *Roller) masterPause() (wait.State, bool) { return r.pause(r.Pace.MasterInterval, true) }
func (r *Roller) nodePause() (wait.State, bool)   { return r.pause(r.Pace.NodeInterval, false) }

func (r *Roller) pause(interval time.Duration, masters bool) (wait.State, bool) {
	if interval == 0 || time.Since(r.Rotation.LastEnded(masters)) >= interval {
		return wait.State{}, false
	}
	return wait.State{For: fmt.Sprintf("the interval of %v to pass", interval), Advanced: true}, true
}

// warm picks the instances that wait in a warm pool.
func warm(machines []Machine) []Machine {
	var found []Machine
	for _, machine := range machines {
		if machine.State == cloud.Warm {
			found = append(found, machine)
		}
	}
	return found
}

var lookAgain = wait.State{For: "the cloud to show the last change"}

func idsOf(machines []Machine) []string {
	return words.Map(machines, func(machine Machine) string { return machine.ID })
}

func describe(machine Machine) string {
	if machine.Stale == "" {
		return fmt.Sprintf("%s of %s", machine.ID, machine.InstanceGroup)
	}
	return fmt.Sprintf("%s of %s (%s)", machine.ID, machine.InstanceGroup, machine.Stale)
}
