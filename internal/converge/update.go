package converge

import (
	"context"
	"errors"
	"slices"
	"strings"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// update has the cluster's launch templates and nodeup configs made anew from the store.
func (c *Converger) update(ctx context.Context, at phases.Trust, off []mismatch) error {
	if err := c.checkSpecs(ctx); err != nil {
		return err
	}
	switch {
	case c.Apply != nil:
		return c.toItsEnd(ctx, c.runApply)
	case c.terraformed():
		return fault.Paused.Errorf("the state store is ready, and Terraform has yet to apply it: %s", off[0].text).
			WithHint("run `kops update cluster --target terraform` and `terraform apply`, then at once the same command again (--apply-command does both for you)")
	// Masters are mended by a full update: one filtered to them would empty cluster-autoscaler's list of groups.
	case !trust.Narrows(at, c.Course.State().NodeRolls) || slices.ContainsFunc(off, func(m mismatch) bool { return m.role != kops.Node }):
		return c.toItsEnd(ctx, func(ctx context.Context) error { return c.runUpdate(ctx) })
	}
	return c.toItsEnd(ctx, c.narrowNodes)
}

// checkSpecs keeps an edit that someone made meanwhile from being applied along with the keys.
func (c *Converger) checkSpecs(ctx context.Context) error {
	hash, err := c.Store.Cluster.CurrentSpecHash(ctx)
	if err != nil || hash == c.Course.State().SpecHash {
		return err
	}
	return finding.Refusal("update the cluster", check.SpecsEdited.Alone())
}

// toItsEnd makes sure that an update which dies halfway is run again.
func (c *Converger) toItsEnd(ctx context.Context, update func(context.Context) error) error {
	if err := c.Journal.Save(ctx, func(state *checkpoint.State) { state.Updating = true }); err != nil {
		return err
	}
	defer c.Survey.Forget()
	if err := update(ctx); err != nil {
		return err
	}
	c.Journal.Edit(func(state *checkpoint.State) { state.Updating = false })
	return nil
}

func (c *Converger) runApply(ctx context.Context) error {
	c.Progress.Info("running the apply command")
	err := c.Apply(context.WithoutCancel(ctx))
	if err != nil && fault.HintOf(err) == "" {
		return fault.Failed.Errorf("%w", err).WithHint("mend the apply command, then run the same command again")
	}
	return err
}

// narrowNodes gives node templates the new CA alone, by distrusting the old for one filtered update.
func (c *Converger) narrowNodes(ctx context.Context) error {
	// The nodes' bundle must have no bridge either, and it can be left out only by taking it from the store.
	holds := c.Course.Direction().SparesNodes(phases.Staged)
	if holds {
		if err := c.holdMasters(ctx); err != nil {
			return err
		}
	}
	// The old CA is trusted again even after Ctrl-C.
	ctx = context.WithoutCancel(ctx)
	err := c.Credentials.WriteKeysets(ctx, phases.OnNodes, phases.Final)
	if err == nil {
		err = c.runUpdate(ctx, kops.Node)
	}
	restored := c.Credentials.WriteKeysets(ctx, phases.OnNodes, phases.NodesNarrowed)
	if holds && restored == nil {
		restored = c.setHold(ctx, false)
	}
	return errors.Join(err, restored)
}

func (c *Converger) runUpdate(ctx context.Context, roles ...kops.Role) error {
	text := "`kops update cluster --yes`"
	if len(roles) > 0 {
		text += " for " + strings.Join(words.Map(roles, func(role kops.Role) string { return string(role) }), " and ") + " groups"
	}
	c.Progress.Info("running " + text)
	c.Progress.Waiting(text)
	defer c.Progress.Waiting("")
	return c.Kops.Update(ctx, roles...)
}
