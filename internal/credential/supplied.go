package credential

import (
	"context"
	"crypto/sha256"
	"fmt"

	"rotator/internal/check"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/report"
)

// supplied is what the credentials whose new value is in a file of the operator's have in common.
// Nothing verifies one against another, so the store has the incoming value from the first write on.
type supplied struct {
	*Scope
	name, flag string
	// stored reads the value in the state store.
	stored func(context.Context) ([]byte, error)
	same   func(a, b []byte) bool
}

func (s supplied) entries() []string { return []string{s.name} }
func (supplied) needsArchive() bool  { return true }

func (s supplied) archive(ctx context.Context, into *archive) error {
	old, err := s.stored(ctx)
	if err != nil {
		return err
	}
	given, err := s.given(ctx)
	into.Values[s.name] = pair{old, given}
	return err
}

// given is the value that the checkpoint names. An escalation finds it in the archive of the plan that it replaced.
func (s supplied) given(ctx context.Context) ([]byte, error) {
	if value, passed := s.Course.Files[s.name]; passed {
		return value, nil
	}
	for _, plan := range s.state().Audit.Plans {
		if plan.Archive == "" {
			continue
		}
		earlier, err := s.loadArchive(ctx, plan.Archive)
		if err != nil {
			return nil, err
		}
		if earlier != nil && fmt.Sprintf("%x", sha256.Sum256(earlier.Values[s.name].New)) == s.state().Files[s.name] {
			return earlier.Values[s.name].New, nil
		}
	}
	return nil, fault.Refused.Errorf("the rotation was stopped before it had stored the new %s", s.name).WithHint("pass --%s with the same file", s.flag)
}

// archived is false until the archive is written, before which nothing has changed.
func (s supplied) archived() (outgoing, incoming []byte, _ bool) {
	if s.kept == nil {
		return nil, nil, false
	}
	outgoing, incoming = s.kept.Values[s.name].sides(s.direction())
	return outgoing, incoming, true
}

// checkValue refuses a start that would replace nothing: exit 0 must not leave a leaked value in use.
func (s supplied) checkValue(ctx context.Context) []finding.Finding {
	if s.kept != nil || s.direction().Back {
		return nil
	}
	given, err := s.given(ctx)
	if err != nil {
		return finding.Blocker("file-missing", finding.Remedy(err, "mend that"), "%v", err).Alone()
	}
	switch old, err := s.stored(ctx); {
	case err != nil:
		return finding.Failure("cannot read the cluster's "+s.name, err).Alone()
	case s.Course.Kind == intent.Starting && s.same(old, given):
		return finding.Blocker("file-unchanged", "give a new one, or leave out --"+s.flag, "--%s names the %s that the cluster has now", s.flag, s.name).Alone()
	}
	return nil
}

// proveAtRest looks at the state store, and at what the machines booted with.
func (s supplied) proveAtRest(ctx context.Context, w *Witness, c credential) ([]report.Check, error) {
	row := report.Check{Credential: s.name, Verifier: check.StateStore}
	outgoing, incoming, archived := s.archived()
	switch {
	case s.archiveLost(s):
		return []report.Check{notTried(row, check.Archive, s.archiveGone().Error())}, nil
	case !archived && s.direction().Back:
		return []report.Check{notTried(row, check.StateStore, "it was never replaced")}, nil
	case !archived:
		row.Old, row.New, row.Detail = report.Accepted, report.Unproven, "it has not been replaced yet"
		return []report.Check{row}, nil
	}
	live, err := s.stored(ctx)
	if err != nil {
		return nil, err
	}
	arrived := s.same(live, incoming)
	row.Old, row.New = verdict(!arrived && s.same(live, outgoing)), verdict(arrived)
	booted, err := w.fromBoot(ctx, c)
	return []report.Check{row, booted}, err
}
