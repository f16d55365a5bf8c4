package preflight

import (
	"context"
	"fmt"
	"slices"

	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/roll"
)

// checkBridge falls back to a roll more where a bridge would not work. Only a start can.
func (p *Preflight) checkBridge(ctx context.Context, roster roll.Roster) {
	if p.Course.Kind != intent.Starting || !p.Course.State().Bridged {
		return
	}
	reason := p.Credentials.NoBridge()
	if file := p.Store.Cluster.Spec.Kubelet.ClientCAFile; reason == "" && file != "" && file != kube.KubeletCAFile {
		reason = "kubelets read their CAs from a file of your own"
	}
	if reason == "" {
		glance, cancel := context.WithTimeout(ctx, observe.Glance)
		defer cancel()
		if err := p.Kube.TryKubeletPatch(glance); err != nil {
			reason = fmt.Sprintf("the %s, which makes old kubelets accept the new CA, could not be made: %v", kube.KubeletPatchSet.Title(), err)
		}
	}
	if reason != "" {
		p.Journal.Edit(func(state *checkpoint.State) {
			state.Bridged = false
			state.Version = state.LowestVersion()
		})
		p.Course.Note("Each node is replaced twice, not once: %s.", reason)
		p.Course.Replan()
	} else if slices.ContainsFunc(roster.Machines, func(machine roll.Machine) bool { return machine.Group == "" }) {
		p.Course.Note("Karpenter takes each update for drift, and so replaces its own nodes more than once.")
	}
}
