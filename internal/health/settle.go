package health

import (
	"context"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// surveyServes spares the cloud a survey for each look at the cache, which is where health shows.
const surveyServes = 12 * time.Second

// Settled waits for what is unwell at the first look, and returns what has not come right. Each has to be seen
// well only once, because in a busy cluster something is always being deployed.
// reap, if set, ends the machines that never joined.
func (m *Monitor) Settled(ctx context.Context, when check.Occasion, patience time.Duration, reap func(context.Context) error) (findings []finding.Finding, err error) {
	var awaited map[string]bool
	var lasting harm.Lasting
	deadline := time.Now().Add(patience)
	if when != check.BetweenPhases {
		m.recentAt = time.Time{}
		m.Survey.Forget()
	}
	loop := wait.Loop{Every: time.Second, Patience: patience + time.Minute, Changed: m.API.Changed, Report: m.Progress.Waiting}
	err = loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		judge := m.Judge().Unwaived() // what an override accepts is still worth a warning
		machines, err := m.runningMachines(ctx)
		if err != nil {
			return wait.State{}, err
		}
		standing := judge.Machines(machines)
		m.noteWorking(machines)
		if reap != nil && len(standing.Together) == 0 && len(standing.At(harm.NeverJoined)) > 0 {
			if err := reap(ctx); err != nil {
				return wait.State{}, err
			}
			reap = nil
			return wait.State{For: "the machines that never joined to go"}, nil
		}
		before := len(awaited)
		findings, awaited = check.StillAwaited(check.Health(m.Course, standing, judge.Worse(), when), awaited)
		if len(awaited) < before {
			deadline = time.Now().Add(patience)
		}
		blockers := finding.Blocking(findings)
		if lasting.Lasts(standing.Together, time.Now(), patience) || len(blockers) == 0 || !time.Now().Before(deadline) {
			_, err := m.API.ReadClock(ctx) // a cache that has lost the API would show anything as it was
			return wait.State{}, err
		}
		names := words.Map(blockers[0].Subjects, func(subject report.Subject) string { return subject.Name })
		return wait.State{For: words.Some(names) + " to be well: " + blockers[0].Message, Advanced: len(awaited) < before}, nil
	})
	return findings, err
}

func (m *Monitor) runningMachines(ctx context.Context) ([]harm.Machine, error) {
	if time.Since(m.recentAt) > surveyServes {
		roster, err := m.Survey.All(ctx, "")
		if err != nil {
			return nil, err
		}
		m.NoteSurvey(roster)
	}
	machines := slices.DeleteFunc(roll.Judged(roll.Roster{Machines: m.recent}), func(machine harm.Machine) bool { return m.Machines.Ended(machine.ID) })
	for i := range machines {
		machines[i].Outgoing = false
	}
	return machines, nil
}
