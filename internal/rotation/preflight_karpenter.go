package rotation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

var (
	firstWithNodePools   = version.MajorMinor(1, 34)
	firstWithNodeClasses = version.MajorMinor(1, 36)
)

// karpenterOutlook is all that decides whether Karpenter will hold up a rotation.
type karpenterOutlook struct {
	kube.Karpenter
	unread      bool             // the API did not answer, so the specs are all that is known
	groups      []string         // the instance groups that Karpenter manages
	kops        *version.Version // nil if it is not known
	phase       phases.Name      // the next that replaces nodes
	graceful    bool
	mayRefuse   bool // nothing has begun, and nothing has leaked
	changesKeys bool // that nodes hold
	othersApply bool // the update is the operator's own, and may cover more than kOps'
	deletes     bool // NodeClaims are deleted rather than marked as drifted
}

// checkKarpenter also returns the NodePools that it found.
func (r *Run) checkKarpenter(ctx context.Context, applied *version.Version, updatedByOthers bool) ([]finding, []kube.NodePool) {
	outlook := karpenterOutlook{
		kops: applied, phase: r.phaseReplacing(kops.Node), graceful: r.state.Strategy == phases.Graceful, othersApply: updatedByOthers,
		changesKeys: slices.ContainsFunc(r.state.keysetNames(), phases.HeldByNodes), deletes: roll.Unavailable(r.pace().MaxUnavailable, 1) > 0,
	}
	outlook.mayRefuse = outlook.graceful && r.kind == starting
	for _, group := range r.edges.Cluster.Groups {
		if group.Karpenter {
			outlook.groups = append(outlook.groups, group.Name)
		}
	}
	// Only a graceful start expects the API to be up, and so looks for a Karpenter that kOps does not know of.
	if outlook.phase == "" || len(outlook.groups) == 0 && !outlook.mayRefuse {
		return nil, nil
	}
	glance, cancel := context.WithTimeout(ctx, apiGlance)
	defer cancel()
	karpenter, err := r.edges.Kube.Karpenter(glance)
	// With no sign of Karpenter, an API that does not answer is for checkHealth to report.
	if err != nil && len(outlook.groups)+len(karpenter.APIVersions) > 0 {
		outlook.unread = true
		return append(outlook.findings(), warning("unreadable", "", "cannot tell whether Karpenter will hold up the rotation: %v", err).in(outlook.phase)), nil
	}
	outlook.Karpenter = karpenter
	return outlook.findings(), karpenter.Pools
}

func (o karpenterOutlook) findings() []finding {
	return slices.Concat(o.oldAPI(), o.classes(), o.pools())
}

func (o karpenterOutlook) kopsBefore(release *version.Version) bool {
	return len(o.groups) > 0 && o.kops != nil && o.kops.LessThan(release)
}

// oldAPI spares an emergency, which ends Karpenter's nodes through EC2.
func (o karpenterOutlook) oldAPI() []finding {
	served := strings.Join(o.APIVersions, " and ")
	if o.unread && o.kopsBefore(firstWithNodePools) {
		served = "v1alpha5"
	}
	if !o.graceful || served == "" || slices.Contains(o.APIVersions, "v1") {
		return nil
	}
	return []finding{warning("karpenter-old-api", "upgrade Karpenter, which kOps does in 1.34, or delete each of its Nodes yourself when the rotation stops for them",
		"Karpenter serves %s, and rotator can replace its nodes only through v1", served).in(o.phase)}
}

func (o karpenterOutlook) classes() []finding {
	var unmanaged, foreign []report.Subject
	for _, pool := range o.Pools {
		switch boot := bootOf(pool.UserData); {
		case boot.flaw != nil:
			foreign = append(foreign, poolSubject(pool, fmt.Sprintf("EC2NodeClass %s: %v", pool.Class, boot.flaw)))
		case !pool.ClassIsKops:
			unmanaged = append(unmanaged, poolSubject(pool, fmt.Sprintf("EC2NodeClass %s needs the user data of %s after each update", pool.Class, boot.InstanceGroup)))
		}
	}
	if o.unread && o.kopsBefore(firstWithNodeClasses) && !o.kopsBefore(firstWithNodePools) {
		for _, group := range o.groups {
			unmanaged = append(unmanaged, report.Subject{Name: group, Reason: "its EC2NodeClass needs its user data after each update"})
		}
	}
	findings := warning("nodeclass-unreadable", "replace their nodes yourself in each phase that replaces nodes",
		"rotator cannot tell which keys some NodePools boot with, and will not replace their nodes").in(o.phase).about(foreign)
	if !o.changesKeys {
		return findings
	}
	stale := blocker("nodeclass-not-updated", "have --apply-command run `kops update cluster --yes` and then copy igconfig/node/GROUP/nodeupscript.sh from the state store into the class's userData, or let kOps 1.36 deliver the class",
		"kOps' update leaves Karpenter's user data as it is, and with that no node can join once the keys change").in(o.phase)
	stale.Blocks = o.mayRefuse && !o.othersApply
	return append(findings, stale.unless(o.othersApply).about(unmanaged)...)
}

func (o karpenterOutlook) pools() []finding {
	var unready, full, frozen []report.Subject
	for _, pool := range o.Pools {
		if len(pool.Claims) == 0 || bootOf(pool.UserData).flaw != nil {
			continue
		}
		if pool.Unready != "" {
			unready = append(unready, poolSubject(pool, pool.Unready))
		}
		// A node that is ended first makes room for its replacement, and asks no budget.
		if o.deletes || !o.graceful {
			continue
		}
		if pool.Limit != "" {
			full = append(full, poolSubject(pool, "has reached "+pool.Limit))
		}
		if pool.NoDrift {
			frozen = append(frozen, poolSubject(pool, "never"))
		} else if pool.NoDriftAtTimes {
			frozen = append(frozen, poolSubject(pool, "not while its schedule applies"))
		}
	}
	cannotLaunch := blocker("nodepool-not-ready", "mend them; `kubectl describe nodepool` says more", "some NodePools can launch no node").in(o.phase)
	cannotLaunch.Blocks = o.mayRefuse
	return slices.Concat(
		cannotLaunch.about(unready),
		warning("nodepool-at-limit", "raise spec.limits (in kOps, the group's maxSize), or pass --max-unavailable 1",
			"some NodePools have no room to launch a replacement before a node goes").in(o.phase).about(full),
		warning("nodepool-budget", "loosen spec.disruption.budgets, or pass --max-unavailable 1",
			"the budgets of some NodePools do not let Karpenter replace a drifted node").in(o.phase).about(frozen),
	)
}

func poolSubject(pool kube.NodePool, reason string) report.Subject {
	return report.Subject{Name: "NodePool " + pool.Name, Reason: reason}
}
