package preflight

import (
	"cmp"
	"context"
	"fmt"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/roll"
)

// checkBridge falls back to a roll more where a bridge would not work. Only a start can.
// A passing failure is no reason for that: the plan that was reviewed would change by chance.
func (p *Preflight) checkBridge(ctx context.Context, roster roll.Roster) []finding.Finding {
	if p.Course.Kind != intent.Starting || !p.Course.State().Bridged {
		return nil
	}
	reason, err := p.whyNoBridge(ctx, roster)
	if err != nil {
		return finding.Blocker("unreadable", "mend that, or pass --node-rolls 2", "cannot tell whether the %s may be made: %v", kube.KubeletPatchSet.Title(), err).Alone()
	}
	if reason != "" {
		p.Journal.Edit(func(state *checkpoint.State) {
			state.Bridged = false
			state.Version = state.LowestVersion()
		})
		p.Course.Note("Each node is replaced twice, not once: %s.", reason)
		p.Course.Replan()
	}
	return nil
}

func (p *Preflight) whyNoBridge(ctx context.Context, roster roll.Roster) (string, error) {
	if file := p.Store.Cluster.Spec.Kubelet.ClientCAFile; file != "" && file != kube.KubeletCAFile {
		return "kubelets read their CAs from a file of your own", nil
	}
	// Without the API the start is refused anyway.
	if reason := cmp.Or(p.Credentials.NoBridge(), check.Unpatchable(p.API.Cached, roster.Machines)); reason != "" || !p.API.Synced {
		return reason, nil
	}
	refusal, err := p.Kube.TryKubeletPatch(ctx)
	if refusal == "" {
		return "", err
	}
	return fmt.Sprintf("the %s, which makes old kubelets accept the new CA, could not be made: %s", kube.KubeletPatchSet.Title(), refusal), nil
}
