package intent

import (
	"maps"
	"slices"
	"strings"

	"rotator/internal/fault"
	"rotator/pkg/phases"
)

// escalate turns an unfinished rotation into an emergency with fresh keys, be it one already.
// The command that did so resumes it, because a retried job must not begin the outage anew.
func (r *resolver) escalate() error {
	state, wanted := r.state, r.chosenOrDefault()
	renames := r.ID != "" && r.ID != state.ID
	_, past := state.Past[r.ID]
	switch {
	case !renames && r.beganThisEscalation(wanted):
		if !state.Finished() {
			r.Note("This resumes the escalation. To start over with fresh keys: `%s`.", r.StartOverCommand())
		}
		r.chosen = nil
		return r.resume()
	case past:
		return errNoSuchRotation
	case state.Finished():
		return fault.Refused.Errorf("rotation %s has finished, so there is nothing to escalate", state.ID).
			WithHint("start another with --strategy emergency and a new --id")
	case renames && !state.Emergency():
		return fault.Refused.Errorf("there is no such rotation to escalate: the unfinished one is %s", state.ID).WithHint("pass --id %s, or no --id", state.ID)
	}

	if state.Emergency() {
		r.Note("The emergency starts over with fresh keys, and replaces its machines again.")
	}
	r.Kind = Turning
	r.shelvePlan()
	if renames {
		ids := map[string]bool{state.ID: false}
		maps.Copy(ids, state.Past)
		state.ID, state.Past = r.ID, ids
	}
	r.widen(wanted)
	state.Escalated = state.Escalated || !state.Emergency()
	state.Strategy, state.Rollback, state.Reissuing = phases.Emergency, nil, ""
	return r.chooseKeys()
}

// widen adds credentials. What is half rotated cannot be dropped.
func (r *resolver) widen(wanted []string) {
	state := r.state
	if besides := slices.DeleteFunc(slices.Clone(state.Credentials), func(name string) bool { return slices.Contains(wanted, name) }); len(besides) > 0 {
		r.Note("These are half rotated, and so are replaced too, whatever --only and --except say: %s.", strings.Join(besides, ", "))
	}
	state.Credentials = r.offered(func(offer Offer) bool { return state.Rotates(offer.Name) || slices.Contains(wanted, offer.Name) })
}

func (r *resolver) beganThisEscalation(wanted []string) bool {
	recorded, given := map[string]string{}, map[string]string{}
	for name, change := range r.state.Keys {
		if change.Own != "" {
			recorded[name] = change.Own
		}
	}
	for name, key := range r.OwnKeys {
		given[name] = fingerprint(key.Certificate.Raw)
	}
	return r.state.BegunByEscalation() && r.covers(wanted) && maps.Equal(recorded, given)
}

// StartOverCommand is for an unfinished emergency.
func (c *Course) StartOverCommand() string {
	if c.State().BegunByEscalation() {
		return "rotator rotate --escalate --id NEW-NAME"
	}
	return "rotator rotate --escalate"
}
