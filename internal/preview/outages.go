package preview

import (
	"fmt"

	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// leastForQuorum is the smallest etcd that works without one of its members.
const leastForQuorum = 3

// Outages says what the replacement of machines will interrupt. Each credential adds its own.
func Outages(course *intent.Course, groups []roll.Group) (outages []string) {
	selected := course.Selected()
	if selected.Does(phases.TerminateMasters) {
		outages = append(outages, "The API is down from the first master's termination until new masters have booted.")
	}
	if selected.Does(phases.TerminateNodes, phases.DeletePods) {
		outages = append(outages, "Machines and pods go without draining, whatever their disruption budgets. Each is cut off from the API until it is replaced.")
	}
	if selected.Does(phases.ReplaceMasters) && losesQuorum(groups) {
		outages = append(outages, fmt.Sprintf("With %s, etcd has no quorum and the API is down during each master's replacement.", words.Count(controlPlane(groups), "master")))
	}
	return outages
}

func controlPlane(groups []roll.Group) (machines int) {
	for _, group := range groups {
		if group.Role == kops.ControlPlane {
			machines += group.Desired
		}
	}
	return machines
}

func losesQuorum(groups []roll.Group) bool {
	machines := controlPlane(groups)
	return machines > 0 && machines < leastForQuorum
}

// TokenOutages takes the pods that use each Secret.
func TokenOutages(secrets []kube.TokenSecret, consumers map[kube.Ref][]kube.Pod) (outages []string) {
	for _, secret := range secrets {
		if pods := consumers[secret.Ref]; len(pods) > 0 {
			outages = append(outages, fmt.Sprintf("Reissuing the token Secret %s revokes its token, so %s may get 401s until restarted.", secret, words.Count(len(pods), "pod")))
		}
	}
	return outages
}
