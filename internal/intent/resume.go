package intent

import (
	"strings"

	"rotator/internal/fault"
	"rotator/pkg/phases"
)

func (r *resolver) resume() error {
	r.Kind = Resuming
	state := r.state
	switch {
	case state.Rollback != nil && state.Finished():
		return fault.Refused.Errorf("rotation %s was rolled back", state.ID).WithHint("start another with a new --id")
	case state.Rollback != nil:
		return fault.Refused.Errorf("rotation %s is being rolled back", state.ID).WithHint("%s", r.wayPastUnfinished())
	case r.Strategy == phases.Emergency && !state.Emergency() && state.Finished():
		return fault.Refused.Errorf("rotation %s has finished, and was no emergency", state.ID).WithHint("name the emergency with a new --id")
	case r.Strategy != "" && r.Strategy != state.Strategy:
		return fault.Refused.Errorf("rotation %s has the %s strategy, not %s", state.ID, state.Strategy, r.Strategy).
			WithHint("omit --strategy; --escalate turns an unfinished graceful rotation into an emergency")
	case r.choosesOthers():
		return fault.Refused.Errorf("rotation %s is of %s, which cannot change", state.ID, strings.Join(state.Credentials, ", ")).
			WithHint("omit --only, --also and --except to resume it; in an emergency, --escalate adds credentials to an unfinished rotation")
	}
	if r.Strategy == phases.Emergency && r.chosen == nil && !state.Finished() && !r.covers(r.byDefault()) {
		r.Note("This emergency is of %s alone. --escalate starts over with every credential.", strings.Join(state.Credentials, ", "))
	}
	for name, key := range r.OwnKeys {
		if state.Keys[name].Own != fingerprint(key.Certificate.Raw) {
			return fault.Refused.Errorf("rotation %s did not start with this keypair for %s", state.ID, name).WithHint("pass the same keypair, or none")
		}
	}
	for name, digest := range r.fileDigests() {
		if state.Files[name] != digest {
			return fault.Refused.Errorf("rotation %s did not start with this --%s", state.ID, offerOf(r.offers, name).Flag).WithHint("pass the same file, or none")
		}
	}
	return nil
}
