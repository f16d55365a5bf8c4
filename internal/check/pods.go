package check

import (
	"slices"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// StalePod is a pod with something stale in its memory.
type StalePod struct {
	kube.Pod
	Reason string
}

// Unmanaged says why rotator will not end a pod unasked, or "".
func Unmanaged(pod kube.Pod) string {
	switch {
	case pod.Terminating:
		return ""
	case pod.Workload.Kind == kube.Bare:
		return "no controller, so rotator will not delete it"
	case pod.HasWorkToLose():
		return "a running " + pod.Workload.Kind
	}
	return ""
}

// Spared reports whether a run leaves a pod for the operator to end.
func Spared(course *intent.Course, pod kube.Pod) bool {
	return Unmanaged(pod) != "" && !course.Overrides.ForcePods && !forced(course)(PodSubject(pod, ""))
}

// PodSubject names a pod, and its workload.
func PodSubject(pod kube.Pod, reason string) report.Subject {
	subject := report.Subject{Name: pod.String(), Reason: reason}
	if pod.Workload.Kind != kube.Bare {
		subject.Group = pod.Workload.Title()
	}
	return subject
}

// BarePodsOn finds pods that draining these machines would lose for good.
func BarePodsOn(course *intent.Course, cluster kube.Cache, machines []roll.Machine) []finding.Finding {
	var subjects []report.Subject
	for _, machine := range machines {
		node, _ := cluster.NodeOf(machine.ID)
		if !node.Ready || !machine.Alive() {
			continue
		}
		for _, pod := range cluster.PodsOn(node.Name) {
			if pod.Workload.Kind == kube.Bare && !pod.Finished && !pod.Terminating {
				subjects = append(subjects, PodSubject(pod, "no controller, on "+machine.ID))
			}
		}
	}
	return barePods(course, len(subjects)).About(subjects)
}

func barePods(course *intent.Course, count int) finding.Finding {
	return finding.Blocker("bare-pods", "move or delete them, or pass --force-pods", "%s would be lost with the machines that must go", words.Count(count, "pod")).
		Unless(course.Overrides.ForcePods).UnlessAll(forced(course))
}

// StalePods closes a gate on the pods that will not do at its point of trust.
func StalePods(course *intent.Course, stale []StalePod, at phases.Trust) []finding.Finding {
	var restartable, stuck []report.Subject
	for _, pod := range stale {
		if Spared(course, pod.Pod) {
			stuck = append(stuck, PodSubject(pod.Pod, Unmanaged(pod.Pod)))
		} else {
			restartable = append(restartable, PodSubject(pod.Pod, pod.Reason))
		}
	}
	held := "started before the new CA reached them"
	switch {
	case at == phases.Staged:
	case course.Reach().Any(phases.PodSecrets) || course.Direction().Bridged:
		held = "still hold an old credential"
	default:
		held = "still hold an old token"
	}
	return slices.Concat(
		finding.Blocker("unmanaged-pods", "restart them or pass --force-pods", "%s %s", words.Count(len(stuck), "pod"), held).About(stuck),
		finding.Blocker("stale-pods", "restart them", "%s %s", words.Count(len(restartable), "pod"), held).Mendable().About(restartable),
	)
}
