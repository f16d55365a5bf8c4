// Package converge makes whatever boots next right for the recorded point of trust:
// it writes the state store, has the cluster updated, and reads the result back.
package converge

import (
	"context"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/credential"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/survey"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

const (
	updateAttempts = 3
	// clockStep outlasts the whole seconds in which S3 and EC2 tell time.
	clockStep = 2 * time.Second
	// awsSkew is how far their clocks may differ before a new machine is taken for an old one, and replaced again.
	awsSkew = 250 * time.Millisecond
)

// Cloud lists the groups.
type Cloud interface {
	Groups(ctx context.Context) ([]cloud.Group, error)
}

// Kops updates the groups of some roles, or the whole cluster.
type Kops interface {
	Update(ctx context.Context, roles ...kops.Role) error
}

// Journal records the point of trust, and an update that is under way.
type Journal interface {
	Save(context.Context, func(*checkpoint.State)) error
	Edit(func(*checkpoint.State))
}

// Converger serves one run.
type Converger struct {
	observe.Picture
	Course      *intent.Course
	Credentials *credential.Set
	Survey      *survey.Surveyor
	Journal     Journal
	Cloud       Cloud
	Kops        Kops
	// Apply, if set, updates the cluster in place of kOps.
	Apply    func(context.Context) error
	Progress progress.Reporter

	// LastUpdate is how long the latest took, until it showed.
	LastUpdate time.Duration
	// PlainlyLater is when a machine may be launched, and not be taken for one from before the last write.
	PlainlyLater time.Time
	// KeptAt is when all was last found right, or zero if it has not been since.
	KeptAt time.Time

	groups []cloud.Group // as they were last read back
}

// To records where the store and the templates are meant to be, and brings them there.
func (c *Converger) To(ctx context.Context, at phases.Trust) error {
	if err := c.Journal.Save(ctx, func(state *checkpoint.State) { state.Trust = at }); err != nil {
		return err
	}
	if err := c.Keep(ctx); err != nil {
		return err
	}
	cutoff := c.Credentials.Cutoff(kops.ControlPlane)
	if cutoff.At.IsZero() {
		return nil
	}
	now, err := c.Store.Cluster.Now(ctx)
	if err == nil {
		c.PlainlyLater = cutoff.EndsBy(now, time.Now()).Add(awsSkew)
	}
	return err
}

// Keep holds them at the recorded point. It usually finds nothing to do, and it undoes a stray `kops promote keypair` or update.
func (c *Converger) Keep(ctx context.Context) error {
	at := c.Course.State().Trust
	if at == "" {
		return nil
	}
	c.KeptAt = time.Time{}
	if err := c.Credentials.Write(ctx, at); err != nil {
		return err
	}
	off, err := c.mismatches(ctx, at)
	if err == nil {
		err = c.endLeftoverHold(ctx)
	}
	updates := len(off) > 0
	for attempt := 1; err == nil && len(off) > 0; attempt++ {
		if attempt > updateAttempts {
			return fault.Refused.Errorf("after the update, %s", words.Some(words.Map(off, func(m mismatch) string { return m.text }))).
				WithHint("make sure that the update covers launch templates, nodeup configs and the JWKS, then run the same command again")
		}
		began := time.Now()
		if err := c.update(ctx, at, off); err != nil {
			return err
		}
		off, err = c.readBack(ctx, at, off)
		c.LastUpdate = time.Since(began)
	}
	if err != nil {
		return err
	}
	if err := c.checkLaunches(ctx, updates); err != nil {
		return err
	}
	c.KeptAt = time.Now()
	return nil
}

// readBack waits until the update shows, or something else is off than before it.
func (c *Converger) readBack(ctx context.Context, at phases.Trust, before []mismatch) ([]mismatch, error) {
	for deadline := time.Now().Add(observe.ReadLag); ; {
		off, err := c.mismatches(ctx, at)
		lagging := slices.ContainsFunc(off, func(m mismatch) bool { return m.mayLag })
		somethingElse := !lagging && !slices.Equal(off, before)
		if err != nil || len(off) == 0 || somethingElse || time.Now().After(deadline) {
			return off, err
		}
		if err := wait.Sleep(ctx, clockStep); err != nil {
			return nil, err
		}
	}
}

// checkLaunches keeps a change that was applied during the run from going out with the keys.
// What the run's own update brought in is accepted only where the operator has vouched for it.
func (c *Converger) checkLaunches(ctx context.Context, updated bool) error {
	now, err := c.Survey.LaunchDigests(ctx, c.groups)
	if err != nil {
		return err
	}
	changed := check.ChangedLaunches(c.Course.State().Launches, now)
	if len(changed) == 0 {
		return nil
	}
	// kOps alone, from the specs that preflight saw, can differ only in what it looks up, such as an image's alias.
	if vouched := c.Apply == nil || c.Course.Overrides.ApplyPendingChanges; !updated || !vouched {
		return finding.Refusal("go on", finding.Blocker("unrolled-changes", "undo that, or pass --apply-pending-changes to roll it out along with the keys (the dry run names it)",
			"more than the keys has changed in what would boot").About(changed))
	}
	c.Progress.Warn("the update changed more than the keys: " + words.Some(words.Map(changed, func(group report.Subject) string {
		return group.Reason + " of " + group.Name
	})))
	return c.Journal.Save(ctx, func(state *checkpoint.State) { state.Launches = now })
}
