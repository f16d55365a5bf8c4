package intent

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

func (r *resolver) start() error {
	previous := r.state
	r.Kind = Starting
	r.state = &checkpoint.State{
		Cluster: r.cluster.Name, SpecHash: r.cluster.SpecHash,
		ID:       cmp.Or(r.ID, r.cluster.Now.UTC().Format("20060102-150405")),
		Strategy: cmp.Or(r.Strategy, phases.Graceful), Credentials: r.chosenOrDefault(), NodeRolls: 2,
	}
	r.state.Bridged = r.NodeRolls <= 1 && !r.state.Emergency() && r.Reach().Any(phases.PodCA)
	if previous != nil {
		r.state.Past = map[string]bool{previous.ID: previous.Rollback == nil}
		maps.Copy(r.state.Past, previous.Past)
	}
	return r.chooseKeys()
}

// startNext handles an ID other than the latest rotation's, or none after that has finished.
func (r *resolver) startNext() error {
	latest := r.state
	kept, past := latest.Past[r.ID]
	switch {
	case past && kept:
		r.Kind = Idle
		r.Note("Rotation %s finished before %s began: there is nothing to do.", r.ID, latest.ID)
		return nil
	case past:
		return fault.Refused.Errorf("rotation %s was rolled back, or begun again under another name", r.ID).WithHint("start another with a new --id")
	case !latest.Finished():
		return fault.Refused.Errorf("rotation %s is unfinished, so %s cannot start", latest.ID, r.ID).WithHint("%s", r.wayPastUnfinished())
	case r.ID == "":
		r.Note("Rotation %s has finished. Starting this one needs --id with a new name.", latest.ID)
		r.Refusal = NeedsIDError{fault.Refused.Errorf("rotation %s has finished, and a retried job must not start another", latest.ID).
			WithHint("to rotate again, name the next one with --id")}
	}
	return r.start()
}

// NeedsIDError refuses --yes and leaves the dry run green.
type NeedsIDError struct{ error }

func (e NeedsIDError) Unwrap() error { return e.error }

// wayPastUnfinished is for an operator who wants another rotation than the unfinished one.
func (r *resolver) wayPastUnfinished() string {
	switch state := r.state; {
	case state.Emergency():
		return fmt.Sprintf("finish it with --id %s, or start over with fresh keys: `%s`", state.ID, r.StartOverCommand())
	case r.Strategy == phases.Emergency:
		return fmt.Sprintf("`rotator rotate --escalate --id %s` turns it into an emergency, with fresh keys", state.ID)
	case state.Rollback != nil:
		return "finish that with `rotator rollback --yes`"
	}
	return fmt.Sprintf("finish it with --id %s, or undo it with `rotator rollback`", r.state.ID)
}

// chooseKeys records the intent of a start or an escalation, and begins its phases.
func (r *resolver) chooseKeys() error {
	state := r.state
	for name := range r.OwnKeys {
		if !phases.IsKeyset(name) || !state.Rotates(name) {
			return fault.Usage.Errorf("--keypair names %s, which is not a keyset of this rotation", name).WithHint("it rotates %s", strings.Join(state.Credentials, ", "))
		}
	}
	// An escalation keeps the files of the plan that it replaces, unless it is given others.
	keys, files := map[string]checkpoint.KeyChange{}, map[string]string{}
	maps.Copy(files, state.Files)
	maps.Copy(files, r.fileDigests())
	for _, name := range state.Credentials {
		offer := offerOf(r.offers, name)
		if offer.Reach.Any(phases.InKeyset) {
			keys[name] = r.chooseKey(name)
		}
		if offer.Flag != "" && files[name] == "" {
			return fault.Usage.Errorf("rotator cannot make a new %s", name).WithHint("supply it with --%s FILE", offer.Flag)
		}
	}
	state.Version, state.Keys, state.Files = state.LowestVersion(), keys, files
	state.PlanID = state.DigestOfIntent()
	state.Archive = fmt.Sprintf("rotator-archive-%s-%s", r.cluster.Now.UTC().Format("20060102"), strings.ToLower(rand.Text()[:8]))
	state.Archived, state.Moments, state.EtcdKeys = nil, nil, nil
	state.Restart(r.cluster.Now)
	return nil
}

// chooseKey names the new key. Old are those trusted now and, in an escalation,
// all of the replaced plan's: a machine may still hold one that is distrusted.
func (r *resolver) chooseKey(name string) checkpoint.KeyChange {
	keyset, earlier := r.cluster.Keysets[name], r.state.Keys[name]
	change := checkpoint.KeyChange{From: keyset.PrimaryID, New: pki.NewKeyID(time.Now())}
	for _, key := range keyset.Select(slices.Concat(keyset.TrustedIDs(), earlier.Old, []string{earlier.New})) {
		change.Old = append(change.Old, key.ID)
	}
	if own, given := r.OwnKeys[name]; given {
		change.Own = fingerprint(own.Certificate.Raw)
	}
	return change
}

func (r *resolver) fileDigests() map[string]string {
	digests := map[string]string{}
	for name, value := range r.Files {
		digests[name] = fingerprint(value)
	}
	return digests
}

func fingerprint(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
