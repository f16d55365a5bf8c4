package credential

import (
	"context"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

// Check lists what stands in the way of the rotated credentials.
func (s *Set) Check(ctx context.Context) []finding.Finding {
	s.recommend()
	findings := archiveFinding(s.requireArchive(ctx))
	for _, each := range rotated[checker](s) {
		findings = append(findings, each.check(ctx)...)
	}
	return findings
}

// Write makes the state store right for a point of trust.
func (s *Set) Write(ctx context.Context, at phases.Trust) error {
	if err := s.ensureArchive(ctx); err != nil {
		return err
	}
	for _, each := range rotated[writer](s) {
		if err := each.write(ctx, at); err != nil {
			return err
		}
	}
	if err := s.WriteKeysets(ctx, phases.InKeyset, at); err != nil {
		return err
	}
	s.UseIdentity()
	return nil
}

// Reread learns what Write would have, without writing.
func (s *Set) Reread(ctx context.Context) error {
	if err := s.readArchive(ctx); err != nil {
		return err
	}
	for _, each := range rotated[rereader](s) {
		if err := each.reread(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Mismatch says how what a group would boot next differs from what a point of trust prescribes, or "".
func (s *Set) Mismatch(next Boot, at phases.Trust) string {
	return first(rotated[templated](s), func(each templated) string { return each.mismatch(next, at) })
}

// Unpublished lists what else an update has yet to write.
func (s *Set) Unpublished(ctx context.Context, at phases.Trust) (problems []string, _ error) {
	for _, each := range rotated[publisher](s) {
		problem, err := each.unpublished(ctx, at)
		if err != nil {
			return nil, err
		}
		if problem != "" {
			problems = append(problems, problem)
		}
	}
	return problems, nil
}

// Deliver makes Kubernetes objects right for a point of trust, and says what has yet to arrive.
func (s *Set) Deliver(ctx context.Context, at phases.Trust) (wait.State, error) {
	for _, each := range rotated[deliverer](s) {
		if state, err := each.deliver(ctx, at); err != nil || state.For != "" {
			return state, err
		}
	}
	return wait.State{}, nil
}

// TemplateSettings are those that are credentials, and so may change.
func (s *Set) TemplateSettings() (settings []string) {
	for _, each := range rotated[credential](s) {
		settings = append(settings, each.describe().settings...)
	}
	return settings
}

// ChangeTemplates reports whether kOps will make new launch template versions.
func (s *Set) ChangeTemplates() bool {
	return slices.ContainsFunc(rotated[credential](s), func(each credential) bool { return each.describe().changesTemplates })
}
