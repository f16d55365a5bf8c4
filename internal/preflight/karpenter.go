package preflight

import (
	"context"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

// checkKarpenter also returns the NodePools that it found.
func (p *Preflight) checkKarpenter(ctx context.Context, applied *version.Version, updatedByOthers bool) ([]finding.Finding, []kube.NodePool) {
	course := p.Course
	outlook := check.KarpenterOutlook{
		Groups: p.Store.GroupNames(func(group kops.InstanceGroup) bool { return group.Karpenter }),
		Kops:   applied, Phase: course.PhaseReplacing(kops.Node), Graceful: !course.State().Emergency(), MayRefuse: course.GracefulStart(),
		ChangesKeys: course.Reach().Any(phases.OnNodes), OthersApply: updatedByOthers, Deletes: roll.Unavailable(course.Pace().MaxUnavailable, 1) > 0,
	}
	// Only a graceful start expects the API to be up, and so looks for a Karpenter that kOps does not know of.
	if outlook.Phase == "" || len(outlook.Groups) == 0 && !outlook.MayRefuse {
		return nil, nil
	}
	glance, cancel := context.WithTimeout(ctx, observe.Glance)
	defer cancel()
	karpenter, err := p.Kube.Karpenter(glance)
	// With no sign of Karpenter, an API that does not answer is for checkHealth to report.
	if err != nil && len(outlook.Groups)+len(karpenter.APIVersions) > 0 {
		outlook.Unread = true
		return append(outlook.Findings(), finding.Warning("unreadable", "", "cannot tell whether Karpenter will hold up the rotation: %v", err).In(outlook.Phase)), nil
	}
	outlook.Karpenter = karpenter
	return outlook.Findings(), karpenter.Pools
}
