package intent

import (
	"slices"

	"rotator/internal/due"
	"rotator/internal/fault"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// startIfDue is the course of a scheduled job that finds no unfinished rotation. Two jobs may both decide
// to start, but the write that begins a rotation succeeds only on the checkpoint that its decision saw.
func (r *resolver) startIfDue() error {
	latest, credentials := r.state, r.chosenOrDefault()
	var renewal due.Renewal
	if latest != nil && latest.Rollback == nil {
		renewal = due.Renewal{Credentials: latest.Credentials, FinishedAt: latest.Phases.Get(phases.Verify).FinishedAt}
	}
	verdict := due.Decide(r.WhenDue, r.cluster.Lifetimes, credentials, renewal, r.cluster.Now)
	if !verdict.Due() {
		return r.doNothing(verdict)
	}
	r.Note("A rotation is due for %s.", words.Some(verdict.Reasons))
	if latest != nil {
		r.Refusal = r.needsAPerson(credentials)
	}
	r.ID = due.Name(r.cluster.Now, func(id string) bool {
		if latest == nil {
			return false
		}
		_, past := latest.Past[id]
		return past || id == latest.ID
	})
	return r.start()
}

// needsAPerson keeps a job from undoing what someone decided in the latest rotation.
func (r *resolver) needsAPerson(credentials []string) error {
	latest := r.state
	if latest.Rollback != nil {
		return fault.Refused.Errorf("a rotation is due, but the latest, %s, was rolled back", latest.ID).
			WithHint("once the cause is mended, start the next by hand with a new --id; --when-due goes on from there")
	}
	if i := slices.IndexFunc(credentials, func(name string) bool { return latest.Keys[name].Own != "" }); i >= 0 {
		return fault.Refused.Errorf("a rotation is due, but it would replace your own CA for %s with one that rotator makes", credentials[i]).
			WithHint("rotate by hand with --keypair, or give the job --except %s", credentials[i])
	}
	return nil
}

func (r *resolver) doNothing(verdict due.Verdict) (err error) {
	r.NotDue = &verdict
	if r.state == nil {
		err = r.start() // only so that there is a plan to show
	}
	r.Kind = Idle
	return err
}
