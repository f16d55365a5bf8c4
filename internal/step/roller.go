package step

import (
	"context"
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/evict"
	"rotator/internal/harm"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

func (t *Tools) roller(at phases.Trust) *roll.Roller {
	pace := t.Course.Pace()
	pace.Patience = t.patienceWithPods()
	return &roll.Roller{
		Cloud: t.Cloud, Kube: t.judged(evict.Ordinary), Progress: t.Progress,
		Rotation: rollTo{t, at}, Pace: pace, Mending: t.Course.Direction().Back, Leaving: t.seeMastersOff,
		Leave: t.Course.Leave(), Permit: t.When.Permit, Rest: t.When.Rest, Timings: &t.Timings, GuardedAt: t.Converge.KeptAt,
	}
}

func (t *Tools) seeMastersOff(ctx context.Context, masters []roll.Machine, within time.Duration) error {
	if err := t.awaitClocks(ctx); err != nil {
		return err
	}
	return t.Credentials.RetireEtcdKeys(ctx, roll.Instances(masters), within)
}

// MasterProblems says what is wrong with the masters, by instance or group.
func (t *Tools) MasterProblems(ctx context.Context, roster roll.Roster) (map[string]string, error) {
	return t.roller("").MasterProblems(ctx, roster)
}

// rollTo serves a roll that brings machines to a point of trust.
type rollTo struct {
	tools *Tools
	at    phases.Trust
}

func (r rollTo) Survey(ctx context.Context) (roll.Roster, error) {
	r.tools.Survey.Forget() // a roll keeps its own pace
	roster, err := r.tools.Survey.All(ctx, r.at)
	if err == nil {
		r.tools.Health.NoteSurvey(roster)
	}
	return roster, err
}

func (r rollTo) SurveyMasters(ctx context.Context) (roll.Roster, error) {
	return r.tools.Survey.Masters(ctx, r.at)
}

func (r rollTo) Guard(ctx context.Context) error { return r.tools.Converge.Keep(ctx) }

func (r rollTo) Unready(ctx context.Context, masters []cloud.Instance) map[string]string {
	return r.tools.Credentials.Prober.Unready(ctx, masters, r.tools.Credentials.OldClientRoots()...)
}

func (r rollTo) Ending(ctx context.Context, machines []roll.Machine) error {
	return r.tools.Journal.Save(ctx, func(state *checkpoint.State) {
		state.RecordReplaced(replacements(machines), time.Now())
		// Until that master is gone it may sign tokens, and encrypt, with the outgoing keys.
		if trust.Promoting(r.at) && slices.ContainsFunc(machines, isMaster) {
			state.Milestones.Tokens, state.Milestones.Rewritten = nil, false
		}
	})
}

func (r rollTo) Ended(machines []roll.Machine) {
	for _, machine := range machines {
		r.tools.Machines.NoteEnded(machine.ID)
	}
	r.tools.noteTook()
	r.tools.Journal.Edit(func(state *checkpoint.State) { state.RecordReplaced(replacements(machines), time.Now()) })
}

func (r rollTo) LastEnded(master bool) time.Time { return r.tools.state().Audit.LastEnded(master) }

func (r rollTo) Judge() harm.Judge { return r.tools.Health.Judge() }

func (r rollTo) NoteBalancer(ctx context.Context, name string, usual harm.Targets) error {
	return r.tools.Health.NoteBalancer(ctx, name, usual)
}

func replacements(machines []roll.Machine) (records []checkpoint.Replacement) {
	for _, machine := range machines {
		records = append(records, checkpoint.Replacement{Instance: machine.ID, Group: machine.InstanceGroup, Master: machine.Role.IsMaster()})
	}
	return records
}

func isMaster(machine roll.Machine) bool { return machine.Role.IsMaster() }

func where(machines []roll.Machine, keep func(roll.Machine) bool) []roll.Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(machine roll.Machine) bool { return !keep(machine) })
}
