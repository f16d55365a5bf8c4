package rotation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	updateAttempts = 3
	// clockStep outlasts the whole seconds in which S3 and EC2 tell time.
	clockStep = 2 * time.Second
	// readLag is how long EC2 may take to show a template version that was just made.
	readLag = 20 * time.Second
)

// writeKeys records where the store and the templates are meant to be, and brings them there.
func (r *Run) writeKeys(ctx context.Context, trust phases.Trust) error {
	if err := r.journal.save(ctx, func(state *checkpoint) { state.Trust = trust }); err != nil {
		return err
	}
	if err := r.converge(ctx); err != nil {
		return err
	}
	// A replacement has to be plainly later than what its launch time is compared with.
	switch after := r.launchedAfter(kops.ControlPlane); {
	case after.IsZero():
		return nil
	case after.Equal(r.secretsWrittenAt):
		return wait.Sleep(ctx, clockStep-time.Since(r.secretsSeenAt))
	}
	return wait.Sleep(ctx, clockStep)
}

// converge makes whatever boots next right for the recorded trust. It usually
// finds nothing to do, and it undoes a stray `kops promote keypair` or update.
func (r *Run) converge(ctx context.Context) error {
	trust := r.state.Trust
	if trust == "" {
		return nil
	}
	if err := r.writeSecrets(ctx, trust); err != nil {
		return err
	}
	if err := r.writeKeysets(ctx, r.state.keysetNames(), trust); err != nil {
		return err
	}
	r.useIdentity()
	off, err := r.drift(ctx, trust)
	updates := len(off) > 0
	for attempt := 1; err == nil && len(off) > 0; attempt++ {
		if attempt > updateAttempts {
			return fault.Refused.Errorf("after the update, %s", words.Some(words.Map(off, func(d drift) string { return d.text }))).
				WithHint("make sure that the update covers launch templates, nodeup configs and the JWKS, then run the same command again")
		}
		if err := r.update(ctx, trust, off); err != nil {
			return err
		}
		off, err = r.readBack(ctx, trust, off)
	}
	if err != nil {
		return err
	}
	return r.checkLaunches(ctx, updates)
}

// readBack waits until the update shows, or something else is off than before it.
func (r *Run) readBack(ctx context.Context, trust phases.Trust, before []drift) ([]drift, error) {
	for deadline := time.Now().Add(readLag); ; {
		off, err := r.drift(ctx, trust)
		lagging := slices.ContainsFunc(off, func(d drift) bool { return d.mayLag })
		somethingElse := !lagging && !slices.Equal(off, before)
		if err != nil || len(off) == 0 || somethingElse || time.Now().After(deadline) {
			return off, err
		}
		if err := wait.Sleep(ctx, clockStep); err != nil {
			return nil, err
		}
	}
}

func (r *Run) narrows(trust phases.Trust) bool {
	return trust == phases.NodesNarrowed && r.state.NodeRolls == 2
}

// trustOfNext is the point of trust by which a node that has yet to boot is judged.
func (r *Run) trustOfNext(trust phases.Trust) phases.Trust {
	if r.narrows(trust) {
		return phases.Final
	}
	return trust
}

func (r *Run) update(ctx context.Context, trust phases.Trust, off []drift) error {
	if err := r.checkSpecs(ctx); err != nil {
		return err
	}
	switch {
	case r.edges.Apply != nil:
		return r.toItsEnd(ctx, r.runApply)
	case slices.ContainsFunc(off, func(d drift) bool { return d.pinned }):
		return fault.Paused.Errorf("the state store is ready, and Terraform has yet to apply it: %s", off[0].text).
			WithHint("run `kops update cluster --target terraform` and `terraform apply`, then at once the same command again (--apply-command does both for you)")
	// Masters are mended by a full update: one filtered to them would empty cluster-autoscaler's list of groups.
	case !r.narrows(trust) || slices.ContainsFunc(off, func(d drift) bool { return d.role != kops.Node }):
		return r.toItsEnd(ctx, func(ctx context.Context) error { return r.runUpdate(ctx) })
	}
	return r.toItsEnd(ctx, r.narrowNodes)
}

// toItsEnd makes sure that an update which dies halfway is run again.
func (r *Run) toItsEnd(ctx context.Context, update func(context.Context) error) error {
	if err := r.journal.save(ctx, func(state *checkpoint) { state.Updating = true }); err != nil {
		return err
	}
	if err := update(ctx); err != nil {
		return err
	}
	r.journal.edit(func(state *checkpoint) { state.Updating = false })
	return nil
}

func (r *Run) runApply(ctx context.Context) error {
	r.edges.Progress.Info("running the apply command")
	err := r.edges.Apply(context.WithoutCancel(ctx))
	if err != nil && fault.HintOf(err) == "" {
		return fault.Failed.Errorf("%w", err).WithHint("mend the apply command, then run the same command again")
	}
	return err
}

// narrowNodes gives node templates the new CA alone, by distrusting the old for one filtered update.
func (r *Run) narrowNodes(ctx context.Context) error {
	// The window closes even after Ctrl-C.
	ctx = context.WithoutCancel(ctx)
	names := slices.DeleteFunc(r.state.keysetNames(), func(name string) bool { return !phases.HeldByNodes(name) })
	err := r.writeKeysets(ctx, names, phases.Final)
	if err == nil {
		err = r.runUpdate(ctx, kops.Node)
	}
	return errors.Join(err, r.writeKeysets(ctx, names, phases.NodesNarrowed))
}

func (r *Run) runUpdate(ctx context.Context, roles ...kops.Role) error {
	text := "`kops update cluster --yes`"
	if len(roles) > 0 {
		text += " for " + strings.Join(words.Map(roles, func(role kops.Role) string { return string(role) }), " and ") + " groups"
	}
	r.edges.Progress.Info("running " + text)
	r.edges.Progress.Waiting(text)
	defer r.edges.Progress.Waiting("")
	return r.edges.Kops.Update(ctx, roles...)
}

// checkSpecs keeps an edit that someone made meanwhile from being applied along with the keys.
func (r *Run) checkSpecs(ctx context.Context) error {
	hash, err := r.edges.Cluster.CurrentSpecHash(ctx)
	if err != nil || hash == r.state.SpecHash {
		return err
	}
	return refusal("update the cluster", []finding{specsEdited})
}
