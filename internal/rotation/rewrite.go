package rotation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// How long preflight may spend on trying the rewrite. An emergency has no time to lose.
const (
	gracefulTrial  = 20 * time.Second
	emergencyTrial = 3 * time.Second
)

func (r *Run) encryptedResources(ctx context.Context) ([]string, error) {
	config, err := r.edges.Cluster.Secret(ctx, kops.EncryptionSecret)
	if err != nil {
		return nil, err
	}
	return kops.EncryptedResources(config.Data)
}

// owesRewrite reports whether etcd may hold an object under the outgoing encryption key.
func (c *checkpoint) owesRewrite() bool {
	outgoingNeverWrote := c.Rollback != nil && !c.Rollback.Promoted
	return c.rotates(phases.EncryptionKey) && !outgoingNeverWrote && (!c.Marks.Rewritten || !c.Marks.ReadBack)
}

// rewriteEncrypted stores every covered object under the key that masters now write with.
func (r *Run) rewriteEncrypted(ctx context.Context) error {
	if !r.state.owesRewrite() {
		return nil
	}
	resources, err := r.encryptedResources(ctx)
	if err != nil {
		return err
	}
	count, err := r.edges.Kube.Rewrite(ctx, resources)
	if err != nil {
		return err
	}
	r.edges.Progress.Info(fmt.Sprintf("rewrote %s (%s)", words.Count(count, "object"), strings.Join(resources, ", ")))
	return r.journal.save(ctx, func(state *checkpoint) { state.Marks.Rewritten, state.Marks.ReadBack = true, true })
}

// rewriteOwed closes the last gate if a master that wrote with the outgoing key went after the rewrite.
func (r *Run) rewriteOwed(trust phases.Trust) []finding {
	if trust != phases.NodesNarrowed || !r.state.owesRewrite() {
		return nil
	}
	return []finding{blocker("rewrite-owed", "find what replaces masters", "objects may still be stored under the outgoing encryption key").in(phases.Distrust).mendable()}
}

// checkRewrite has the API server try the rewrite as a dry run.
func (r *Run) checkRewrite(ctx context.Context) []finding {
	i := slices.IndexFunc(r.Plan, func(phase phases.Phase) bool { return phase.Does(phases.RewriteEncrypted) })
	if i < 0 || !r.state.owesRewrite() {
		return nil
	}
	limit := gracefulTrial
	if r.state.Strategy == phases.Emergency {
		limit = emergencyTrial
	}
	resources, err := r.encryptedResources(ctx)
	if err != nil {
		return nil // describe has noted it
	}
	trial, err := r.edges.Kube.TryRewrite(ctx, resources, limit)
	if err != nil {
		r.notes = append(r.notes, fmt.Sprintf("Whether the encrypted objects can be rewritten was not tried: %v.", err))
		return nil
	}
	if note := untriedNote(trial); note != "" {
		r.notes = append(r.notes, note)
	}
	phase := r.Plan[i].Name
	var unfinished []report.Subject
	for _, resource := range trial.Unfinished {
		unfinished = append(unfinished, report.Subject{Name: resource, Reason: "not all of them were tried"})
	}
	return slices.Concat(
		warning("writes-untried", "", "there are too many writes to try them all as a dry run").in(phase).about(unfinished),
		warning("rewrite-refused", "let the API server update them, or delete them",
			"the old encryption key cannot go while these cannot be rewritten; the rotation will stop for this").in(phase).about(obstacles(trial.Refused)),
		warning("rewrite-alters", "check that those changes are wanted", "a mutating webhook will change %s as they are rewritten",
			words.Count(len(trial.Altered), "object")).in(phase).about(obstacles(trial.Altered)),
	)
}

func untriedNote(trial kube.RewriteTrial) string {
	var untried []string
	if trial.Skipped > 0 {
		untried = append(untried, fmt.Sprintf("%d more, in namespaces of which one was tried", trial.Skipped))
	}
	if len(trial.Unfinished) > 0 {
		untried = append(untried, "the rest of "+words.Some(trial.Unfinished)+", for lack of time")
	}
	if len(untried) == 0 {
		return ""
	}
	return fmt.Sprintf("The rewrite was tried on %s. Not tried: %s.", words.Count(trial.Tried, "object"), strings.Join(untried, "; "))
}

func obstacles(found []kube.Obstacle) []report.Subject {
	subjects := make([]report.Subject, len(found))
	for i, obstacle := range found {
		subjects[i] = report.Subject{Name: obstacle.Name, Reason: obstacle.Reason}
	}
	return subjects
}
