package checkpoint

import (
	"maps"
	"slices"
	"time"

	"rotator/pkg/phases"
)

// With returns the state after a change, and leaves this one as it is. The two share their maps and
// slices, so a change replaces those and never edits them, as every transition here does.
func (s *State) With(change func(*State)) *State {
	next := *s
	change(&next)
	return &next
}

// StartPhase records that a phase's gate has been passed.
func (s *State) StartPhase(name phases.Name, now time.Time) {
	s.editPhase(name, func(phase *Phase) { phase.StartedAt = now.UTC() })
}

// FinishPhase records that a phase is done.
func (s *State) FinishPhase(name phases.Name, now time.Time) {
	s.editPhase(name, func(phase *Phase) { phase.FinishedAt = now.UTC() })
}

func (s *State) editPhase(name phases.Name, edit func(*Phase)) {
	s.Phases = slices.Clone(s.Phases)
	edit(&s.Phases[s.Phases.index(name)])
}

// Restart begins the strategy's phases anew, and keeps the earlier ones for the audit record.
func (s *State) Restart(since time.Time) {
	started := slices.DeleteFunc(slices.Clone(s.Phases), func(phase Phase) bool { return phase.StartedAt.IsZero() })
	s.Audit.Earlier = slices.Concat(s.Audit.Earlier, started)
	s.Phases = nil
	for _, name := range s.Strategy.Names() {
		s.Phases = append(s.Phases, Phase{Name: name})
	}
	s.Since, s.Trust, s.Milestones, s.Audit.Proof = since, "", Milestones{}, nil
	s.UnannouncedPhase = "" // the hook would take it for a phase of the new plan
}

// ShelvePlan keeps for the audit record what a rollback or an escalation is about to replace.
func (s *State) ShelvePlan(now time.Time, hasArchive bool) {
	plan := EarlierPlan{
		RotationID: s.ID, PlanID: s.PlanID, Strategy: string(s.Strategy), Rollback: s.Rollback != nil, Credentials: s.Credentials,
		FinishedAt: s.Phases.Get(phases.Verify).FinishedAt, ReplacedAt: now.UTC(), Proof: s.Audit.Proof,
	}
	if hasArchive {
		plan.Archive = s.Archive
	}
	s.Audit.Plans = append(slices.Clip(s.Audit.Plans), plan)
}

// BeginRun adds a run to the audit record.
func (s *State) BeginRun(run Run) { s.Audit.Runs = append(slices.Clip(s.Audit.Runs), run) }

// EditRun changes the latest run.
func (s *State) EditRun(edit func(*Run)) {
	s.Audit.Runs = slices.Clone(s.Audit.Runs)
	edit(&s.Audit.Runs[len(s.Audit.Runs)-1])
}

// EndRun records how the latest run ended, and gives up its lease.
func (s *State) EndRun(now time.Time, exitCode int, cause error) {
	s.EditRun(func(run *Run) { run.End(now, exitCode, cause) })
	s.Lease = nil
}

// RecordReplaced puts machines last in the list of those replaced, once each, under the present phase.
func (s *State) RecordReplaced(machines []Replacement, now time.Time) {
	again := map[string]bool{}
	for _, machine := range machines {
		again[machine.Instance] = true
	}
	replaced := append(make([]Replacement, 0, len(s.Audit.Replaced)+len(machines)), s.Audit.Replaced...)
	replaced = slices.DeleteFunc(replaced, func(earlier Replacement) bool { return again[earlier.Instance] })
	for _, machine := range machines {
		machine.Phase, machine.At = string(s.Phases.Next()), now.UTC()
		replaced = append(replaced, machine)
	}
	s.Audit.Replaced = replaced
}

// LearnProfiles adds what nodeup configs hold. A hash that is known keeps its first reading.
func (s *State) LearnProfiles(learned map[string]Profile) {
	all := maps.Clone(learned)
	maps.Copy(all, s.Profiles)
	s.Profiles = all
}

// NoteMoment records one of Moments.
func (s *State) NoteMoment(name string, at time.Time) {
	moments := map[string]time.Time{}
	maps.Copy(moments, s.Moments)
	moments[name] = at.UTC()
	s.Moments = moments
}
