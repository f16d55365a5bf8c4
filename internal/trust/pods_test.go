package trust

import (
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

func TestWhichPodsAreStale(t *testing.T) {
	milestone := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	const both, early, token = phases.PodCA | phases.PodTokens, "started before the CA reached it", "holds a token from the outgoing key"
	for name, test := range map[string]struct {
		strategy phases.Strategy
		reach    phases.Reach
		at       phases.Trust
		uses     Uses
		after    time.Duration
		want     string
	}{
		"it read the CA early":           {phases.Graceful, both, phases.Staged, Uses{RootCA: true}, -time.Hour, early},
		"in the milestone's own second":  {phases.Graceful, both, phases.Staged, Uses{RootCA: true}, 999 * time.Millisecond, early},
		"after it":                       {phases.Graceful, both, phases.Staged, Uses{RootCA: true}, time.Second, ""},
		"the CA is not rotated":          {phases.Graceful, phases.PodTokens, phases.Staged, Uses{RootCA: true}, -time.Hour, ""},
		"an old token, while it is good": {phases.Graceful, both, phases.Promoted, Uses{Token: true}, -time.Hour, ""},
		"an old token, before distrust":  {phases.Graceful, both, phases.NodesNarrowed, Uses{Token: true}, -time.Hour, token},
		"a token from its own master":    {phases.Graceful, both, phases.NodesNarrowed, Uses{Token: true, LocalIssuer: true}, -time.Hour, ""},
		"restarted with its Secret":      {phases.Graceful, both, phases.NodesNarrowed, Uses{TokenSecret: true}, -time.Hour, ""},
		"a Secret in an emergency":       {phases.Emergency, phases.PodTokens, phases.Regenerated, Uses{TokenSecret: true}, -time.Hour, token},
		"it uses nothing":                {phases.Emergency, both, phases.Regenerated, Uses{}, -time.Hour, ""},
	} {
		state := &checkpoint.State{Strategy: test.strategy, Milestones: checkpoint.Milestones{RootCA: &milestone, Tokens: &milestone}}
		if got := PodRuleAt(state, test.reach, test.at).Stale(kube.Pod{ScheduledAt: milestone.Add(test.after)}, test.uses); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if !NotAfter(time.Now(), TokenMilestone(checkpoint.Milestones{}, Uses{LocalIssuer: true})) {
		t.Error("a pod counts as current before there is a milestone")
	}
}
