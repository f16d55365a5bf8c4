// Package roll replaces machines. What makes one stale is the caller's business, and what to do next is
// package schedule's. This package is the loop: it takes a picture, and carries out what the scheduler makes of it.
package roll

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/harm"
	"rotator/internal/permit"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// What a roll's caller needs of the scheduler's vocabulary.
type (
	Roster  = schedule.Roster
	Group   = schedule.Group
	Machine = schedule.Machine
	Pace    = schedule.Pace
	Leave   = schedule.Leave
	Timings = schedule.Timings
)

// Roller makes one roll.
type Roller struct {
	Cloud    Cloud
	Kube     Kube
	Progress Progress
	Rotation Rotation
	Pace     Pace
	// Mending is for a rollback, whose new machines may be the cure for what fails.
	Mending bool
	// Leave names the groups whose machines stay as they are.
	Leave Leave
	// Permit, if set, is asked before anything disruptive begins.
	Permit permit.Func
	// Rest, if set, hears of the waits for a permit or an interval in place of Progress.
	Rest wait.Rest
	// Timings, which a Permit needs, says how long that will take. The roll adds the boots and drains that it sees.
	Timings *Timings
	// Leaving, if set, hears of masters that will all be terminated within this time, while the API still serves.
	Leaving func(ctx context.Context, masters []Machine, within time.Duration) error
	// Meanwhile, if set, is called once, while the first new machine boots.
	Meanwhile func()
	// GuardedAt is when the guard last ran. The caller may have run it just before the roll.
	GuardedAt time.Time

	view
	rollsMasters bool
	outstanding  outstanding
	// judge and standing are from the present look.
	judge    harm.Judge
	standing harm.Machines
	// A roll that has replaced many times the most machines that it ever saw is going in circles.
	replaced, mostAlive int
	// What the present look did, and whether it left something that can be done at once.
	advanced, busy bool
}

// Left lists the machines of a roster that would be replaced if their groups were not left alone.
func (r *Roller) Left(roster Roster) []Machine {
	return (&schedule.Picture{Roster: roster, Cluster: r.Kube, Leave: r.Leave}).Left()
}

// MasterProblems says what is wrong with the masters of a roster, by instance or group.
func (r *Roller) MasterProblems(ctx context.Context, roster Roster) (map[string]string, error) {
	r.see(roster, 0)
	return r.masterProblems(ctx, nil)
}

// Judged returns the machines that the judge of harm looks at.
func Judged(roster Roster) []harm.Machine { return schedule.Judged(roster) }

// Surge resolves a limit on extra nodes. A percentage rounds up.
func Surge(limit intstr.IntOrString, nodes int) int { return schedule.Surge(limit, nodes) }

// Unavailable resolves a limit on missing nodes. A percentage rounds down, but not to none.
func Unavailable(limit intstr.IntOrString, nodes int) int { return schedule.Unavailable(limit, nodes) }

// Instances returns the machines' instances.
func Instances(machines []Machine) []cloud.Instance {
	instances := make([]cloud.Instance, len(machines))
	for i, machine := range machines {
		instances[i] = machine.Instance
	}
	return instances
}
