package intent

import (
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/pkg/phases"
)

// rollBack turns the checkpoint around. All else reads the direction from there, through trust.DirectionOf.
func (r *resolver) rollBack() error {
	state := r.state
	if state.Emergency() {
		hint := "`rotator status` shows where it stands, and `rotator kubeconfig` gives you access"
		if !state.Finished() {
			hint = "if its new keys do not work, `" + r.StartOverCommand() + "` starts over with fresh ones"
		}
		return fault.Refused.Errorf("rotation %s was an emergency, and its old keys must never be trusted again", state.ID).WithHint("%s", hint)
	}
	if state.Rollback != nil {
		r.Kind = Resuming
		return nil
	}
	r.Kind = Turning
	r.shelvePlan()
	reached := state.Trust
	state.Rollback = &checkpoint.Rollback{Promoted: reached != "" && reached != phases.Staged}
	state.PlanID = checkpoint.Digest(state.PlanID, "rollback")
	state.Restart(r.cluster.Now)
	// No pod is stale for a change that it never saw, and every pod is later than a zero milestone.
	if reached != phases.Final {
		state.Milestones.RootCA = &time.Time{}
	}
	if !state.Rollback.Promoted && !r.newKeySignedTokens() {
		state.Milestones.Tokens = &time.Time{}
	}
	return nil
}

// newKeySignedTokens is true before promotion only if someone promoted the key by hand.
func (r *resolver) newKeySignedTokens() bool {
	return slices.ContainsFunc(r.state.Keysets(), func(name string) bool {
		signs := func(held checkpoint.Holding) bool { return held.Signer == r.state.Keys[name].New }
		return r.ReachOf(name).Any(phases.PodTokens) && r.state.AnyProfile(name, signs)
	})
}

func (r *resolver) shelvePlan() {
	hasArchive := slices.ContainsFunc(r.state.Credentials, func(name string) bool { return offerOf(r.offers, name).Archived })
	r.state.ShelvePlan(r.cluster.Now, hasArchive)
}
