package rotation

import (
	"context"
	"maps"
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// fleetServes spares the cloud a survey for each look at the cache, which is where health shows.
const fleetServes = 12 * time.Second

// occasion says how much a check of the cluster's health asks.
type occasion int

const (
	// betweenPhases lets a lone node be down: a later roll replaces it.
	betweenPhases occasion = iota
	// afterwards is `rotator verify`, to which a node that is just starting is nothing.
	afterwards
	atTheEnd
)

// recentFleet is the last survey, and when it was made.
type recentFleet struct {
	roll.Fleet
	at time.Time
}

// awaitWell returns once the cluster is as well as when the rotation began, and otherwise refuses to do this.
// A rollback and an emergency may be the cure, so they are judged only at their end.
func (r *Run) awaitWell(ctx context.Context, action string, when occasion) error {
	if when == betweenPhases && (r.state.Rollback != nil || r.state.Strategy == phases.Emergency) {
		return nil
	}
	if err := r.awaitAPI(ctx); err != nil {
		return err
	}
	findings, err := r.settledHealth(ctx, when, r.patience())
	if err != nil {
		return err
	}
	r.warn(findings)
	return refusal(action, findings)
}

// verifyHealth is the judge's word for `rotator verify`.
func (r *Run) verifyHealth(ctx context.Context) []finding {
	if err := r.sync(ctx); err != nil {
		return []finding{blocker("api-unreachable", "check the kubeconfig's address", "cannot tell whether the nodes and workloads are well: %v", err)}
	}
	findings, err := r.settledHealth(ctx, afterwards, gatePatience)
	if err != nil {
		return []finding{failure("cannot tell whether the nodes and workloads are well", err)}
	}
	return findings
}

// settledHealth waits for what is unwell at the first look, and returns what has not come right. Each has to be seen
// well only once, because in a busy cluster something is always being deployed.
func (r *Run) settledHealth(ctx context.Context, when occasion, patience time.Duration) (findings []finding, err error) {
	var awaited map[string]bool
	var lasting harm.Lasting
	deadline, reaped := time.Now().Add(patience), r.journal == nil
	if when != betweenPhases {
		r.recent.at = time.Time{}
	}
	loop := wait.Loop{Every: time.Second, Patience: patience + time.Minute, Changed: r.edges.Kube.Changed, Report: r.edges.Progress.Waiting}
	err = loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		judge := r.judge()
		judge.Waived = false // what an override accepts is still worth a warning
		machines, err := r.runningMachines(ctx)
		if err != nil {
			return wait.State{}, err
		}
		standing := judge.Machines(machines)
		r.noteWorking(machines)
		if !reaped && len(standing.Together) == 0 && len(standing.At(harm.NeverJoined)) > 0 {
			if err := r.roller(r.state.Trust).Reap(ctx); err != nil {
				return wait.State{}, err
			}
			reaped = true
			return wait.State{For: "the machines that never joined to go"}, nil
		}
		findings = r.healthFindings(standing, judge.Worse(), when)
		before := len(awaited)
		findings, awaited = stillAwaited(findings, awaited)
		if len(awaited) < before {
			deadline = time.Now().Add(patience)
		}
		blockers := blocking(findings)
		if lasting.Lasts(standing.Together, time.Now(), patience) || len(blockers) == 0 || !time.Now().Before(deadline) {
			_, err := r.edges.Kube.Now(ctx) // a cache that has lost the API would show anything as it was
			return wait.State{}, err
		}
		names := words.Map(blockers[0].Subjects, func(subject report.Subject) string { return subject.Name })
		return wait.State{For: words.Some(names) + " to be well: " + blockers[0].Message, Advanced: len(awaited) < before}, nil
	})
	return findings, err
}

func (r *Run) runningMachines(ctx context.Context) ([]harm.Machine, error) {
	if time.Since(r.recent.at) > fleetServes {
		if _, err := (rollTo{Run: r}).Survey(ctx); err != nil {
			return nil, err
		}
	}
	machines := slices.DeleteFunc(roll.Judged(r.recent.Fleet), func(machine harm.Machine) bool { return r.ended[machine.ID] })
	for i := range machines {
		machines[i].Outgoing = false
	}
	return machines, nil
}

// stillAwaited drops the subjects that have been seen well since the first look, at which awaited is nil.
func stillAwaited(findings []finding, awaited map[string]bool) (kept []finding, still map[string]bool) {
	still = map[string]bool{}
	for _, f := range findings {
		if f.Blocks && !f.isCommonCause {
			f.Subjects = slices.DeleteFunc(f.Subjects, func(subject report.Subject) bool { return awaited != nil && !awaited[subject.Name] })
		}
		for _, subject := range f.Subjects {
			if awaited == nil || awaited[subject.Name] {
				still[subject.Name] = true
			}
		}
		kept = append(kept, f.about(f.Subjects)...)
	}
	return kept, still
}

func (r *Run) healthFindings(standing harm.Machines, worse []harm.Shortfall, when occasion) []finding {
	accepted := r.options.Overrides.AllowDisruption
	hint := func(advice string) string {
		if r.journal == nil { // `verify` has no override
			return advice
		}
		return advice + ", or pass " + harm.Override
	}
	machines := blocker("nodes-unhealthy", hint("mend or terminate them"), "the machines are not all healthy").unless(accepted)
	machines.Blocks = machines.Blocks && when != betweenPhases
	workloads := blocker("workloads-worse", hint("find why their pods are not ready"), "workloads have fewer ready pods than before the rotation").unless(accepted)
	workloads.Blocks = workloads.Blocks && r.state.Strategy == phases.Graceful

	if len(standing.Together) > 0 {
		return slices.Concat(commonCause(standing.Together, hint, accepted), workloads.about(shortfallSubjects(worse)))
	}
	unwell := standing.At(harm.Failing, harm.NeverJoined)
	if when == atTheEnd {
		unwell = append(unwell, standing.At(harm.Starting)...)
	}
	return slices.Concat(machines.about(problemSubjects(unwell)), workloads.about(shortfallSubjects(worse)))
}

func commonCause(together []harm.Problem, hint func(string) string, accepted bool) []finding {
	f := blocker("nodes-failing-together", hint(harm.CommonCauseHint), "%s", harm.CommonCause(together)).unless(accepted)
	f.isCommonCause = true
	return f.about(problemSubjects(together))
}

func problemSubjects(problems []harm.Problem) []report.Subject {
	var subjects []report.Subject
	for _, problem := range problems {
		subjects = append(subjects, report.Subject{Name: problem.ID, Group: problem.Group, Reason: problem.Reason})
	}
	return subjects
}

func shortfallSubjects(shortfalls []harm.Shortfall) []report.Subject {
	var subjects []report.Subject
	for _, short := range shortfalls {
		subjects = append(subjects, report.Subject{Name: short.Title(), Reason: short.Reason()})
	}
	return subjects
}

// checkHealth is preflight's, for a graceful start. It begins the record against which all else is judged.
func (r *Run) checkHealth(ctx context.Context, fleet roll.Fleet) []finding {
	if err := r.sync(ctx); err != nil {
		return []finding{blocker("api-unreachable", "check the kubeconfig's address, or use --strategy emergency if the API is down for good", "cannot reach the Kubernetes API: %v", err)}
	}
	findings, err := r.masterHealth(ctx, fleet, "")
	if err != nil {
		findings = append(findings, failure("cannot tell whether the masters are healthy", err))
	}
	standing := r.beginBaseline(fleet)
	var broken []report.Subject
	if len(standing.Together) == 0 {
		broken = problemSubjects(standing.At(harm.Failing, harm.NeverJoined))
	}
	daemons := r.state.Baseline.Daemons
	for _, title := range slices.Sorted(maps.Keys(daemons)) {
		broken = append(broken, report.Subject{Name: title, Reason: "has no ready pod on " + words.Count(daemons[title].Nodes, "node")})
	}
	broken = append(broken, shortfallSubjects(r.judge().Degraded())...)
	orOverride := func(advice string) string { return advice + ", or pass " + harm.Override }
	return slices.Concat(findings,
		commonCause(standing.Together, orOverride, r.options.Overrides.AllowDisruption),
		warning("already-broken", "", "these are unwell already, and the rotation will not wait for them to mend").about(broken),
	)
}
