package rotation

import (
	"context"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// reviveSoon is how long a rollback waits for an API that the new keys may have brought down.
const reviveSoon = 15 * time.Second

func (r *Run) rollBack(now time.Time) error {
	state := r.state
	if state.Strategy == phases.Emergency {
		hint := "`rotator status` shows where it stands, and `rotator kubeconfig` gives access"
		if !state.finished() {
			hint = "if its new keys do not work, `" + state.startOverCommand() + "` starts over with fresh ones"
		}
		return fault.Refused.Errorf("rotation %s was an emergency, and its old keys must never be trusted again", state.ID).WithHint("%s", hint)
	}
	if state.Rollback != nil {
		r.kind = resuming
		return nil
	}
	r.kind = turning
	state.shelvePlan(now)
	reached := state.Trust
	state.Rollback = &rollback{Promoted: reached != "" && reached != phases.Staged}
	state.PlanID = digest(state.PlanID, "rollback")
	state.restart(now)
	// No pod is stale for a change that it never saw, and every pod is later than a zero mark.
	if reached != phases.Final {
		state.Marks.RootCA = &time.Time{}
	}
	if !state.Rollback.Promoted && !state.newKeyEverSigned(phases.ServiceAccount) {
		state.Marks.Tokens = &time.Time{}
	}
	return nil
}

// revived lists what the rotation had revoked, and a rollback makes valid again.
func (c *checkpoint) revived() []report.Subject {
	if c.Rollback == nil {
		return nil
	}
	var subjects []report.Subject
	for _, name := range c.Credentials {
		switch {
		case c.earlierPhase(phases.Distrust).StartedAt.IsZero():
		case phases.IsKeyset(name):
			subjects = append(subjects, report.Subject{Name: name, Reason: "its old key, and all that it ever signed and that has not expired"})
		case name == phases.Tokens:
			subjects = append(subjects, report.Subject{Name: name, Reason: "the old values"})
		case name == phases.EncryptionKey:
			subjects = append(subjects, report.Subject{Name: name, Reason: "the old key, which encrypts every object again"})
		}
	}
	// Such a token has no time in it, and an RSA signature no randomness.
	for _, secret := range c.Audit.Tokens {
		subjects = append(subjects, report.Subject{Name: "the Secret " + secret, Reason: "its first token, byte for byte"})
	}
	return subjects
}

func (r *Run) checkRevival() []finding {
	return warning("rollback-revives", "if any of them may have leaked, keep the new credentials or use the emergency strategy",
		"a rollback makes revoked credentials valid again, for whoever kept them").about(r.state.revived())
}

func (r *Run) reviveAfter() time.Duration {
	switch {
	case r.state.shortcut() != "":
		return min(reviveSoon, r.patience()/4)
	case r.state.Rollback != nil:
		return min(reviveEvery, r.patience()/4)
	}
	return reviveEvery
}

// reapWithdrawn is for a rollback that finds the API down: masters that booted with what it withdraws may be why.
func (r *Run) reapWithdrawn(ctx context.Context) error {
	if r.state.Rollback == nil {
		return nil
	}
	return r.roller(r.state.Trust).ReapFailedMasters(ctx)
}
