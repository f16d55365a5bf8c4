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

	"rotator/internal/fault"
	"rotator/internal/words"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// resolve turns the options and the latest checkpoint into this run's state and plan.
func (r *Run) resolve(ctx context.Context) error {
	options := r.options
	if options.ID != "" && !validID.MatchString(options.ID) {
		return fault.Usage.Errorf("%q cannot be a rotation's ID", options.ID).WithHint("use up to 100 letters, digits, dots, dashes and underscores")
	}
	chosen, err := r.chosenCredentials()
	if err != nil {
		return err
	}
	now, err := r.edges.Cluster.Now(ctx)
	if err != nil {
		return err
	}
	if err := r.chooseCourse(chosen, now); err != nil {
		return err
	}
	if r.refusal == nil {
		r.refusal = r.checkPlanID()
	}
	// Only the first run can tell whether updating node groups alone is harmless.
	if options.NodeRolls == 2 && r.state.NodeRolls == 3 {
		r.notes = append(r.notes, "A rotation that began with three node rolls keeps them.")
	}
	r.state.NodeRolls = max(options.NodeRolls, r.state.NodeRolls)
	return r.replan()
}

// chooseCourse decides between starting, resuming, rolling back and escalating.
func (r *Run) chooseCourse(chosen []string, now time.Time) error {
	options, latest := r.options, r.state
	meansLatest := latest != nil && (options.ID == "" || options.ID == latest.ID)
	switch {
	case latest == nil && (options.Rollback || options.Escalate), options.Rollback && !meansLatest:
		return errNoSuchRotation
	case options.Rollback:
		return r.rollBack(now)
	case options.Escalate:
		return r.escalate(chosen, now)
	case latest == nil:
		return r.start(chosen, now)
	case options.ID == latest.ID, meansLatest && (!latest.finished() || r.owesLastAnnouncement()):
		return r.resume(chosen)
	}
	return r.startNext(chosen, now)
}

var errNoSuchRotation = fault.Refused.Errorf("there is no such rotation to roll back or escalate").WithHint("only the latest can be; see `rotator status`")

// owesLastAnnouncement means that the hook failed after verify, so that this is the same command again.
func (r *Run) owesLastAnnouncement() bool {
	return r.edges.Hook != nil && r.state.UnannouncedPhase != "" && r.state.Rollback == nil
}

func (r *Run) checkPlanID() error {
	reviewed := r.options.PlanID
	// A retried job of an earlier rotation is idle, and has nothing to do with the latest plan.
	if reviewed == "" || r.kind == idle || strings.EqualFold(reviewed, r.state.PlanID) {
		return nil
	}
	return fault.Refused.Errorf("the plan is now %s, not the reviewed %s: its cluster, strategy, credentials or starting keys differ", r.state.PlanID, reviewed).
		WithHint("review a new dry run and pass its plan ID")
}

// chosenCredentials is nil when neither --only nor --except was given.
func (r *Run) chosenCredentials() ([]string, error) {
	if len(r.options.Only)+len(r.options.Except) == 0 {
		return nil, nil
	}
	only, err := r.credentialsNamed(r.options.Only)
	if err != nil {
		return nil, err
	}
	except, err := r.credentialsNamed(r.options.Except)
	if err != nil {
		return nil, err
	}
	var chosen []string
	for _, name := range r.shape.Credentials() {
		wanted := len(only) == 0 || slices.Contains(only, name)
		if wanted && !slices.Contains(except, name) {
			chosen = append(chosen, name)
		}
	}
	if len(chosen) == 0 {
		return nil, fault.Usage.Errorf("--only and --except leave nothing to rotate").WithHint("name at least one credential that is not excepted")
	}
	return chosen, nil
}

func (r *Run) credentialsNamed(typed []string) ([]string, error) {
	var names []string
	for _, each := range typed {
		name, err := words.Choose("credential", each, r.shape.Credentials())
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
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
		r.kind = idle
		r.notes = append(r.notes, fmt.Sprintf("Rotation %s finished before %s began: there is nothing to do.", id, recorded.ID))
		return nil
	case past:
		return abandoned(id)
	case !recorded.finished():
		return fault.Refused.Errorf("rotation %s is unfinished, so %s cannot start", recorded.ID, id).WithHint("%s", r.wayPastUnfinished())
	case id == "":
		r.notes = append(r.notes, fmt.Sprintf("Rotation %s has finished. Starting this one needs --id with a new name.", recorded.ID))
		r.refusal = errNeedsID{fault.Refused.Errorf("rotation %s has finished, and a retried job must not start another", recorded.ID).
			WithHint("to rotate again, name the next one with --id")}
	}
	return r.start(chosen, now)
}

// wayPastUnfinished is for an operator who wants another rotation than the unfinished one.
func (r *Run) wayPastUnfinished() string {
	switch state := r.state; {
	case state.Strategy == phases.Emergency:
		return fmt.Sprintf("finish it with --id %s, or start over with fresh keys: `%s`", state.ID, state.startOverCommand())
	case r.options.Strategy == phases.Emergency:
		return fmt.Sprintf("`rotator rotate --escalate --id %s` turns it into an emergency, with fresh keys", state.ID)
	case state.Rollback != nil:
		return "finish that with `rotator rollback --yes`"
	}
	return fmt.Sprintf("finish it with --id %s, or undo it with `rotator rollback`", r.state.ID)
}

// errNeedsID refuses --yes and leaves the dry run green.
type errNeedsID struct{ error }

func (e errNeedsID) Unwrap() error { return e.error }

func abandoned(id string) error {
	return fault.Refused.Errorf("rotation %s was rolled back, or begun again under another name", id).WithHint("start another with a new --id")
}

func (r *Run) resume(chosen []string) error {
	r.kind = resuming
	state := r.state
	switch {
	case state.Rollback != nil && state.finished():
		return fault.Refused.Errorf("rotation %s was rolled back", state.ID).WithHint("start another with a new --id")
	case state.Rollback != nil:
		return fault.Refused.Errorf("rotation %s is being rolled back", state.ID).WithHint("%s", r.wayPastUnfinished())
	case r.options.Strategy == phases.Emergency && state.Strategy == phases.Graceful && state.finished():
		return fault.Refused.Errorf("rotation %s has finished, and was no emergency", state.ID).WithHint("name the emergency with a new --id")
	case r.options.Strategy != "" && r.options.Strategy != state.Strategy:
		return fault.Refused.Errorf("rotation %s has the %s strategy, not %s", state.ID, state.Strategy, r.options.Strategy).
			WithHint("omit --strategy; --escalate turns an unfinished graceful rotation into an emergency")
	case chosen != nil && !slices.Equal(chosen, state.Credentials):
		return fault.Refused.Errorf("rotation %s is of %s, which cannot change", state.ID, strings.Join(state.Credentials, ", ")).
			WithHint("omit --only and --except to resume it; in an emergency, --escalate adds credentials to an unfinished rotation")
	}
	if r.options.Strategy == phases.Emergency && chosen == nil && !state.finished() && !state.covers(r.shape.Credentials()) {
		r.notes = append(r.notes, fmt.Sprintf("This emergency is of %s alone. --escalate starts over with every credential.", strings.Join(state.Credentials, ", ")))
	}
	for name, key := range r.options.OwnKeys {
		if state.Keys[name].Own != fingerprint(key) {
			return fault.Refused.Errorf("rotation %s did not start with this keypair for %s", state.ID, name).WithHint("pass the same keypair, or none")
		}
	}
	return nil
}

// chooseKeys records the intent of a start or an escalation, and begins its phases.
func (r *Run) chooseKeys(now time.Time) error {
	state := r.state
	for name := range r.options.OwnKeys {
		if !phases.IsKeyset(name) || !state.rotates(name) {
			return fault.Usage.Errorf("--keypair names %s, which is not a keyset of this rotation", name).WithHint("it rotates %s", strings.Join(state.Credentials, ", "))
		}
	}
	keys := map[string]keyChange{}
	for _, name := range state.Credentials {
		if phases.IsKeyset(name) {
			keys[name] = r.chooseKey(name)
		}
	}
	state.Keys = keys
	state.PlanID = state.digestOfIntent()
	state.Archive = fmt.Sprintf("rotator-archive-%s-%s", now.UTC().Format("20060102"), strings.ToLower(rand.Text()[:8]))
	state.Archived = nil
	state.restart(now)
	return nil
}

// chooseKey names the new key. Old are those trusted now and, in an escalation,
// all of the replaced plan's: a machine may still hold one that is distrusted.
func (r *Run) chooseKey(name string) keyChange {
	keyset, earlier := r.keysets[name], r.state.Keys[name]
	change := keyChange{From: keyset.PrimaryID, New: pki.NewKeyID(time.Now())}
	for _, key := range keyset.Select(slices.Concat(keyset.TrustedIDs(), earlier.Old, []string{earlier.New})) {
		change.Old = append(change.Old, key.ID)
	}
	if own, given := r.options.OwnKeys[name]; given {
		change.Own = fingerprint(own)
	}
	return change
}

// digestOfIntent is the plan's ID. It leaves out the new keys' IDs, which differ between a dry
// run and the real one, and counts past rotations, so that one review admits one rotation.
func (c *checkpoint) digestOfIntent() string {
	facts := []string{c.Cluster, string(c.Strategy), fmt.Sprint(len(c.Past))}
	for _, name := range c.Credentials {
		facts = append(facts, name)
		if change, isKeyset := c.Keys[name]; isKeyset {
			facts = append(facts, change.From, change.Own)
			facts = append(facts, change.Old...)
		}
	}
	return digest(facts...)
}

func fingerprint(key pki.Key) string { return fmt.Sprintf("%x", sha256.Sum256(key.Certificate.Raw)) }

func digest(facts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(facts, "\n"))))
}
