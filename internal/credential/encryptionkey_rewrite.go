package credential

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// How long preflight may spend on trying the rewrite. An emergency has no time to lose.
const (
	gracefulTrial  = 20 * time.Second
	emergencyTrial = 3 * time.Second
)

func (s *Scope) encryptedResources(ctx context.Context) ([]string, error) {
	config, err := s.cluster().Secret(ctx, kops.EncryptionSecret)
	if err != nil {
		return nil, err
	}
	return kops.EncryptedResources(config.Data)
}

// owesRewrite reports whether etcd may hold an object under the outgoing encryption key.
func (s *Scope) owesRewrite() bool {
	done := s.state().Milestones
	return s.direction().OutgoingSigned && (!done.Rewritten || !done.ReadBack)
}

// RewriteEncrypted stores every covered object under the key that masters now write with.
func (s *Scope) RewriteEncrypted(ctx context.Context) error {
	if !s.owesRewrite() {
		return nil
	}
	resources, err := s.encryptedResources(ctx)
	if err != nil {
		return err
	}
	count, err := s.Kube.Rewrite(ctx, resources)
	if err != nil {
		return err
	}
	s.Progress.Info(fmt.Sprintf("rewrote %s (%s)", words.Count(count, "object"), strings.Join(resources, ", ")))
	return s.Journal.Save(ctx, func(state *checkpoint.State) { state.Milestones.Rewritten, state.Milestones.ReadBack = true, true })
}

// check has the API server try the rewrite as a dry run.
func (e *encryptionKey) check(ctx context.Context) []finding.Finding {
	i := slices.IndexFunc(e.Course.Plan, func(phase phases.Phase) bool { return phase.Does(phases.RewriteEncrypted) })
	if i < 0 || !e.owesRewrite() {
		return nil
	}
	limit := gracefulTrial
	if e.state().Emergency() {
		limit = emergencyTrial
	}
	resources, err := e.encryptedResources(ctx)
	if err != nil {
		return nil // find has noted it
	}
	trial, err := e.Kube.TryRewrite(ctx, resources, limit)
	if err != nil {
		e.Course.Note("Whether the encrypted objects can be rewritten was not tried: %v.", err)
		return nil
	}
	findings, untried := check.Rewrite(trial, e.Course.Plan[i].Name)
	if untried != "" {
		e.Course.Note("%s", untried)
	}
	return findings
}
