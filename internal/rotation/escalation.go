package rotation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/pkg/phases"
)

// escalation is what an --escalate asks for.
type escalation struct {
	id          string
	credentials []string
	ownKeys     map[string]string // fingerprints by keyset
}

// escalate turns an unfinished rotation into an emergency with fresh keys, be it one already.
// The command that did so resumes it, because a retried job must not begin the outage anew.
func (r *Run) escalate(chosen []string, now time.Time) error {
	state := r.state
	asked := escalation{id: r.options.ID, credentials: chosen, ownKeys: map[string]string{}}
	if chosen == nil {
		asked.credentials = r.shape.Credentials()
	}
	for name, key := range r.options.OwnKeys {
		asked.ownKeys[name] = fingerprint(key)
	}
	renames := asked.id != "" && asked.id != state.ID
	_, past := state.Past[asked.id]
	switch {
	case state.answers(asked):
		if !state.finished() {
			r.notes = append(r.notes, fmt.Sprintf("This resumes the escalation. To start over with fresh keys: `%s`.", state.startOverCommand()))
		}
		return r.resume(nil)
	case past:
		return errNoSuchRotation
	case state.finished():
		return fault.Refused.Errorf("rotation %s has finished, so there is nothing to escalate", state.ID).
			WithHint("start another with --strategy emergency and a new --id")
	case renames && state.Strategy == phases.Graceful:
		return fault.Refused.Errorf("there is no such rotation to escalate: the unfinished one is %s", state.ID).WithHint("pass --id %s, or no --id", state.ID)
	}

	if state.Strategy == phases.Emergency {
		r.notes = append(r.notes, "The emergency starts over with fresh keys, and replaces its machines again.")
	}
	r.kind = turning
	state.shelvePlan(now)
	if renames {
		ids := map[string]bool{state.ID: false}
		maps.Copy(ids, state.Past)
		state.ID, state.Past = asked.id, ids
	}
	r.widen(asked.credentials)
	state.Escalated = state.Escalated || state.Strategy == phases.Graceful
	state.Strategy, state.Rollback, state.Reissuing = phases.Emergency, nil, ""
	return r.chooseKeys(now)
}

// widen adds credentials. What is half rotated cannot be dropped.
func (r *Run) widen(wanted []string) {
	state := r.state
	if besides := slices.DeleteFunc(slices.Clone(state.Credentials), func(name string) bool { return slices.Contains(wanted, name) }); len(besides) > 0 {
		r.notes = append(r.notes, fmt.Sprintf("These are half rotated, and so are replaced too, whatever --only and --except say: %s.", strings.Join(besides, ", ")))
	}
	state.Credentials = slices.DeleteFunc(r.shape.Credentials(), func(name string) bool { return !state.rotates(name) && !slices.Contains(wanted, name) })
}

// answers reports whether the present plan is what this very escalation began.
func (c *checkpoint) answers(asked escalation) bool {
	own := map[string]string{}
	for name, change := range c.Keys {
		if change.Own != "" {
			own[name] = change.Own
		}
	}
	return c.begunByEscalation() && (asked.id == "" || asked.id == c.ID) && c.covers(asked.credentials) && maps.Equal(own, asked.ownKeys)
}

func (c *checkpoint) begunByEscalation() bool {
	return c.Strategy == phases.Emergency && (c.Escalated || len(c.Audit.Plans) > 0)
}

func (c *checkpoint) covers(credentials []string) bool {
	return !slices.ContainsFunc(credentials, func(name string) bool { return !c.rotates(name) })
}

// startOverCommand is for an unfinished emergency.
func (c *checkpoint) startOverCommand() string {
	if c.begunByEscalation() {
		return "rotator rotate --escalate --id NEW-NAME"
	}
	return "rotator rotate --escalate"
}

// orStartOver adds the way out to an emergency's giving up on its new masters.
func (r *Run) orStartOver(err error) error {
	if failed, decided := errors.AsType[*fault.Error](err); decided && failed.Kind == fault.Failed {
		return fault.Failed.Errorf("%w", err).WithHint("%s; if the new keys are the cause, `%s` starts over with fresh ones", failed.Hint, r.state.startOverCommand())
	}
	return err
}
