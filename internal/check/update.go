package check

import (
	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
)

var (
	// From 1.36 on, the workers of a gossip cluster find the API at its Network Load Balancer, if it has one.
	firstWithHybridGossip = version.MajorMinor(1, 36)
	ciliumGossipPatch     = version.MustParseGeneric("1.35.2")
)

// Pending refuses what kOps would change along with the keys.
func Pending(course *intent.Course, changes []string) []finding.Finding {
	var subjects []report.Subject
	for _, change := range changes {
		subjects = append(subjects, report.Subject{Name: change, Reason: "would change"})
	}
	hint := "review and apply them with `kops update cluster`"
	if course.Kind != intent.Starting {
		hint = "undo the edit"
	}
	// A graceful rotation can wait to begin until they have been applied.
	mayInclude := !course.GracefulStart()
	if mayInclude {
		hint += ", or pass --apply-pending-changes"
	}
	return finding.Blocker("pending-changes", hint, "kOps has changes pending, which would be applied along with the keys").
		Unless(mayInclude && course.Overrides.ApplyPendingChanges).About(subjects)
}

// Terraform warns of what rotator can neither do nor see where Terraform owns the launch templates.
func Terraform(course *intent.Course, hasApplyCommand bool) (warnings []finding.Finding) {
	if !hasApplyCommand {
		warnings = append(warnings, finding.Warning("terraform-pauses", "--apply-command does it for you", "Terraform owns the launch templates, so rotator will pause each time that they need applying"))
	}
	if course.Kind == intent.Starting {
		warnings = append(warnings, finding.Warning("terraform-unseen", "check that `terraform plan` is empty", "rotator cannot see changes that are pending in Terraform"))
	}
	return warnings
}

// Gossip takes the release of kOps that last updated the cluster, or nil.
func Gossip(course *intent.Course, cluster *kops.Cluster, release *version.Version) []finding.Finding {
	phase := course.PhaseReplacing(kops.ControlPlane)
	if phase == "" || !ciliumLosesMasters(cluster, release) {
		return nil
	}
	return finding.Warning("gossip-cilium", "move the cluster to dns=none or a DNS zone, or run `kubectl -n kube-system rollout restart daemonset cilium` after each new master",
		"with gossip, Cilium's agents can stay on the addresses of masters that have been replaced").In(phase).Alone()
}

// ciliumLosesMasters is true where Cilium's pods know the masters only from the copy of /etc/hosts that they start with.
func ciliumLosesMasters(cluster *kops.Cluster, release *version.Version) bool {
	switch {
	case !cluster.UsesGossip() || cluster.Spec.Networking.Cilium == nil || release == nil:
		return false
	case release.AtLeast(firstWithHybridGossip):
		return cluster.Spec.API.LoadBalancer.Class != "Network"
	}
	return release.LessThan(ciliumGossipPatch)
}
