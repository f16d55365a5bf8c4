package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

var (
	firstWithNodePools   = version.MajorMinor(1, 34)
	firstWithNodeClasses = version.MajorMinor(1, 36)
)

// KarpenterOutlook is all that decides whether Karpenter will hold up a rotation.
type KarpenterOutlook struct {
	kube.Karpenter
	Unread      bool             // the API did not answer, so the specs are all that is known
	Groups      []string         // the instance groups that Karpenter manages
	Kops        *version.Version // nil if it is not known
	Phase       phases.Name      // the next that replaces nodes
	Graceful    bool
	MayRefuse   bool // nothing has begun, and nothing has leaked
	ChangesKeys bool // that nodes hold
	OthersApply bool // the update is the operator's own, and may cover more than kOps'
	Deletes     bool // NodeClaims are deleted rather than marked as drifted
}

// Findings says what will hold up the rotation.
func (o KarpenterOutlook) Findings() []finding.Finding {
	return slices.Concat(o.oldAPI(), o.classes(), o.pools())
}

func (o KarpenterOutlook) kopsBefore(release *version.Version) bool {
	return len(o.Groups) > 0 && o.Kops != nil && o.Kops.LessThan(release)
}

// oldAPI spares an emergency, which ends Karpenter's nodes through EC2.
func (o KarpenterOutlook) oldAPI() []finding.Finding {
	served := strings.Join(o.APIVersions, " and ")
	if o.Unread && o.kopsBefore(firstWithNodePools) {
		served = "v1alpha5"
	}
	if !o.Graceful || served == "" || slices.Contains(o.APIVersions, "v1") {
		return nil
	}
	return []finding.Finding{finding.Warning("karpenter-old-api", "upgrade Karpenter, which kOps does in 1.34, or delete each of its Nodes yourself when the rotation stops for them",
		"Karpenter serves %s, and rotator can replace its nodes only through v1", served).In(o.Phase)}
}

func (o KarpenterOutlook) classes() []finding.Finding {
	var unmanaged, foreign []report.Subject
	for _, pool := range o.Pools {
		switch boot := observe.BootOf(pool.UserData); {
		case boot.Flaw != nil:
			foreign = append(foreign, poolSubject(pool, fmt.Sprintf("EC2NodeClass %s: %v", pool.Class, boot.Flaw)))
		case !pool.ClassIsKops:
			unmanaged = append(unmanaged, poolSubject(pool, fmt.Sprintf("EC2NodeClass %s needs the user data of %s after each update", pool.Class, boot.InstanceGroup)))
		}
	}
	if o.Unread && o.kopsBefore(firstWithNodeClasses) && !o.kopsBefore(firstWithNodePools) {
		for _, group := range o.Groups {
			unmanaged = append(unmanaged, report.Subject{Name: group, Reason: "its EC2NodeClass needs its user data after each update"})
		}
	}
	findings := finding.Warning("nodeclass-unreadable", "replace their nodes yourself in each phase that replaces nodes",
		"rotator cannot tell which keys some NodePools boot with, and will not replace their nodes").In(o.Phase).About(foreign)
	if !o.ChangesKeys {
		return findings
	}
	stale := finding.Blocker("nodeclass-not-updated", "have --apply-command run `kops update cluster --yes` and then copy igconfig/node/GROUP/nodeupscript.sh from the state store into the class's userData, or let kOps 1.36 deliver the class",
		"kOps' update leaves Karpenter's user data as it is, and with that no node can join once the keys change").In(o.Phase)
	stale.Blocks = o.MayRefuse && !o.OthersApply
	return append(findings, stale.Unless(o.OthersApply).About(unmanaged)...)
}

func (o KarpenterOutlook) pools() []finding.Finding {
	var unready, full, frozen []report.Subject
	for _, pool := range o.Pools {
		if len(pool.Claims) == 0 || observe.BootOf(pool.UserData).Flaw != nil {
			continue
		}
		if pool.Unready != "" {
			unready = append(unready, poolSubject(pool, pool.Unready))
		}
		// A node that is ended first makes room for its replacement, and asks no budget.
		if o.Deletes || !o.Graceful {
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
	cannotLaunch := finding.Blocker("nodepool-not-ready", "mend them; `kubectl describe nodepool` says more", "some NodePools can launch no node").In(o.Phase)
	cannotLaunch.Blocks = o.MayRefuse
	return slices.Concat(
		cannotLaunch.About(unready),
		finding.Warning("nodepool-at-limit", "raise spec.limits (in kOps, the group's maxSize), or pass --max-unavailable 1",
			"some NodePools have no room to launch a replacement before a node goes").In(o.Phase).About(full),
		finding.Warning("nodepool-budget", "loosen spec.disruption.budgets, or pass --max-unavailable 1",
			"the budgets of some NodePools do not let Karpenter replace a drifted node").In(o.Phase).About(frozen),
	)
}

func poolSubject(pool kube.NodePool, reason string) report.Subject {
	return report.Subject{Name: "NodePool " + pool.Name, Reason: reason}
}
