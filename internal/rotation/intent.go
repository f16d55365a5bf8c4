package rotation

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"rotator/internal/exit"
	"rotator/internal/words"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// resolve decides between starting, resuming, rolling back and escalating.
func (r *Run) resolve(ctx context.Context) error {
	options := r.options
	if options.ID != "" && !validID.MatchString(options.ID) {
		return exit.Usage.Errorf("%q cannot be a rotation's ID", options.ID).WithHint("use up to 100 letters, digits, dots, dashes and underscores")
	}
	if options.NodeRolls != 0 && options.NodeRolls != 2 && options.NodeRolls != 3 {
		return exit.Usage.Errorf("--node-rolls is %d", options.NodeRolls).WithHint("use 2, or 3 for kOps' own order")
	}
	chosen, err := r.chosenCredentials()
	if err != nil {
		return err
	}
	now, err := r.edges.Cluster.Now(ctx)
	if err != nil {
		return err
	}

	recorded := r.state
	switch same := recorded != nil && (options.ID == "" || options.ID == recorded.ID); {
	case (options.Rollback || options.Escalate) && !same:
		return exit.Refused.Errorf("there is no such rotation to roll back or escalate").WithHint("only the latest can be; see `rotator status`")
	case options.Rollback:
		err = r.rollBack(now)
	case options.Escalate && recorded.Strategy == phases.Graceful:
		err = r.escalate(chosen, now)
	case recorded == nil:
		err = r.start(chosen, now)
	case same && (!recorded.finished() || options.ID != "" || options.Escalate):
		err = r.resume(chosen)
	default:
		err = r.startNext(chosen, now)
	}
	if err != nil {
		return err
	}
	if options.PlanID != "" && !strings.EqualFold(options.PlanID, r.state.PlanID) && r.refusal == nil && (r.state.ID == options.ID || r.kind != idle) {
		r.refusal = exit.Refused.Errorf("the plan is now %s, not the reviewed %s: its cluster, strategy, credentials or starting keys differ", r.state.PlanID, options.PlanID).
			WithHint("review a new dry run and pass its plan ID")
	}
	// Only the first run can tell whether updating node groups alone is harmless.
	if options.NodeRolls == 2 && r.state.NodeRolls == 3 {
		r.notes = append(r.notes, "A rotation that began with three node rolls keeps them.")
	}
	r.state.NodeRolls = max(options.NodeRolls, r.state.NodeRolls)
	return r.replan()
}

// chosenCredentials is nil when neither --only nor --except was given.
func (r *Run) chosenCredentials() ([]string, error) {
	if len(r.options.Only)+len(r.options.Except) == 0 {
		return nil, nil
	}
	all := r.shape.Credentials()
	listed := func(typed []string) (names []string, err error) {
		for _, each := range typed {
			name, err := words.Choose("credential", each, all)
			if err != nil {
				return nil, err
			}
			names = append(names, name)
		}
		return names, nil
	}
	only, err := listed(r.options.Only)
	if err != nil {
		return nil, err
	}
	except, err := listed(r.options.Except)
	if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(all, func(name string) bool {
		return len(only) > 0 && !slices.Contains(only, name) || slices.Contains(except, name)
	})
	if len(chosen) == 0 {
		return nil, exit.Usage.Errorf("--only and --except leave nothing to rotate").WithHint("name at least one credential that is not excepted")
	}
	return chosen, nil
}

func (r *Run) start(chosen []string, now time.Time) error {
	if chosen == nil {
		chosen = r.shape.Credentials()
	}
	r.kind = starting
	r.state = &checkpoint{
		Version: checkpointVersion, Cluster: r.edges.Cluster.Name, SpecHash: r.edges.Cluster.SpecHash,
		ID:       cmp.Or(r.options.ID, now.UTC().Format("20060102-150405")),
		Strategy: cmp.Or(r.options.Strategy, phases.Graceful), Credentials: chosen, NodeRolls: 2,
	}
	if previous := r.stored.state; previous != nil {
		r.state.Past = map[string]bool{previous.ID: previous.Rollback == nil}
		maps.Copy(r.state.Past, previous.Past)
	}
	return r.chooseKeys(now)
}

// startNext handles an ID other than the latest rotation's, or none after that has finished.
func (r *Run) startNext(chosen []string, now time.Time) error {
	recorded, id := r.state, r.options.ID
	kept, past := recorded.Past[id]
	switch {
	case past && kept:
		r.kind, r.notes = idle, append(r.notes, fmt.Sprintf("Rotation %s finished before %s began: there is nothing to do.", id, recorded.ID))
		return nil
	case past:
		return rolledBack(id)
	case !recorded.finished():
		return exit.Refused.Errorf("rotation %s is unfinished, so %s cannot start", recorded.ID, id).
			WithHint("finish it with --id %s, or undo it with `rotator rollback`", recorded.ID)
	case id == "":
		r.notes = append(r.notes, fmt.Sprintf("Rotation %s has finished. Starting this one needs --id with a new name.", recorded.ID))
		r.refusal = errNeedsID{exit.Refused.Errorf("rotation %s has finished, and a retried job must not start another", recorded.ID).
			WithHint("to rotate again, name the next one with --id")}
	}
	return r.start(chosen, now)
}

// errNeedsID refuses --yes and leaves the dry run green.
type errNeedsID struct{ error }

func (e errNeedsID) Unwrap() error { return e.error }

func rolledBack(id string) error {
	return exit.Refused.Errorf("rotation %s was rolled back", id).WithHint("start another with a new --id")
}

func (r *Run) resume(chosen []string) error {
	r.kind = resuming
	state := r.state
	switch {
	case state.Rollback != nil && state.finished():
		return rolledBack(state.ID)
	case state.Rollback != nil:
		return exit.Refused.Errorf("rotation %s is being rolled back", state.ID).WithHint("finish that with `rotator rollback --yes`")
	case r.options.Strategy != "" && r.options.Strategy != state.Strategy:
		return exit.Refused.Errorf("rotation %s has the %s strategy, not %s", state.ID, state.Strategy, r.options.Strategy).
			WithHint("omit --strategy; --escalate turns an unfinished graceful rotation into an emergency")
	case chosen != nil && !slices.Equal(chosen, state.Credentials) && !r.options.Escalate:
		return exit.Refused.Errorf("rotation %s is of %s, which cannot change", state.ID, strings.Join(state.Credentials, ", ")).
			WithHint("omit --only and --except to resume it")
	}
	for name, key := range r.options.OwnKeys {
		if state.Keys[name].Own != fingerprint(key) {
			return exit.Refused.Errorf("rotation %s did not start with this keypair for %s", state.ID, name).WithHint("pass the same keypair, or none")
		}
	}
	return nil
}

func (r *Run) rollBack(now time.Time) error {
	state := r.state
	if state.Strategy == phases.Emergency {
		return exit.Refused.Errorf("rotation %s was an emergency, and its old keys must never be trusted again", state.ID).
			WithHint("`rotator status` shows where it stands, and `rotator kubeconfig` gives access")
	}
	if r.kind = resuming; state.Rollback != nil {
		return nil
	}
	reached := state.Trust
	r.kind, state.Rollback = turning, &rollback{Promoted: reached != "" && reached != phases.Staged}
	state.PlanID = digest(state.PlanID, "rollback")
	state.restart(now)
	// No pod is stale for a change that it never saw.
	if reached != phases.Final {
		state.Marks.RootCA = &time.Time{}
	}
	if !state.Rollback.Promoted && !state.newKeyEverSigned(phases.ServiceAccount) {
		state.Marks.Tokens = &time.Time{}
	}
	return nil
}

func (r *Run) escalate(chosen []string, now time.Time) error {
	state := r.state
	if state.finished() {
		return exit.Refused.Errorf("rotation %s has finished, so there is nothing to escalate", state.ID).
			WithHint("start another with --strategy emergency and a new --id")
	}
	// What is half rotated cannot be dropped, but more can be added.
	state.Credentials = slices.DeleteFunc(r.shape.Credentials(), func(name string) bool {
		return !state.rotates(name) && !slices.Contains(chosen, name)
	})
	r.kind, state.Strategy, state.Escalated, state.Rollback, state.Reissuing = turning, phases.Emergency, true, nil, ""
	return r.chooseKeys(now)
}

// chooseKeys names the new keys, and takes every key that is or lately was trusted as old.
func (r *Run) chooseKeys(now time.Time) error {
	state := r.state
	for name := range r.options.OwnKeys {
		if !phases.IsKeyset(name) || !state.rotates(name) {
			return exit.Usage.Errorf("--keypair names %s, which is not a keyset of this rotation", name).WithHint("it rotates %s", strings.Join(state.Credentials, ", "))
		}
	}
	keys := map[string]keyChange{}
	facts := []string{state.Cluster, string(state.Strategy), fmt.Sprint(len(state.Past))}
	for _, name := range state.Credentials {
		if facts = append(facts, name); !phases.IsKeyset(name) {
			continue
		}
		keyset, earlier := r.keysets[name], state.Keys[name]
		change := keyChange{From: keyset.PrimaryID, New: pki.NewKeyID(time.Now())}
		for _, key := range keyset.Select(slices.Concat(keyset.TrustedIDs(), earlier.Old, []string{earlier.New})) {
			change.Old = append(change.Old, key.ID)
		}
		if own, given := r.options.OwnKeys[name]; given {
			change.Own = fingerprint(own)
		}
		keys[name] = change
		facts = append(append(facts, change.From, change.Own), change.Old...)
	}
	state.Keys, state.PlanID = keys, digest(facts...)
	state.Archive = fmt.Sprintf("rotator-archive-%s-%s", now.UTC().Format("20060102"), strings.ToLower(rand.Text()[:8]))
	state.restart(now)
	return nil
}

func fingerprint(key pki.Key) string { return fmt.Sprintf("%x", sha256.Sum256(key.Certificate.Raw)) }

func digest(facts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(facts, "\n"))))
}
