package preview

import (
	"fmt"
	"slices"

	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

var howOften = map[int]string{1: "once", 2: "twice", 3: "three times"}

// MachinesThatGo lists those that the selected phases replace, but for the spared.
func MachinesThatGo(course *intent.Course, machines []roll.Machine, spared map[string]bool) []roll.Machine {
	replacements := replacementsOf(course)
	return slices.DeleteFunc(slices.Clone(machines), func(machine roll.Machine) bool {
		return replacements[machine.Role] == 0 || !machine.Alive() || spared[machine.ID]
	})
}

func replacementsOf(course *intent.Course) map[kops.Role]int {
	masters, nodes := rolls(course)
	replacements := map[kops.Role]int{kops.ControlPlane: masters, kops.APIServer: masters, kops.Node: nodes}
	if course.Selected().Does(phases.ReplaceBastions) {
		replacements[kops.Bastion] = 1
	}
	return replacements
}

// Machines says of each machine that goes why, and how often.
func Machines(course *intent.Course, going []roll.Machine) (subjects []report.Subject) {
	reasons := map[kops.Role]string{}
	for role, times := range replacementsOf(course) {
		reasons[role] = fmt.Sprintf("holds %s; replaced %s", words.Some(credentialsOn(course, role)), howOften[times])
		if course.Kind != intent.Starting {
			reasons[role] += " at most"
		}
	}
	for _, machine := range going {
		reason := reasons[machine.Role]
		if machine.State == cloud.Warm {
			reason += " in its warm pool"
		}
		subjects = append(subjects, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: reason})
	}
	return subjects
}

// credentialsOn puts the cluster's CA first, because only the first few are shown.
func credentialsOn(course *intent.Course, role kops.Role) []string {
	held := slices.DeleteFunc(slices.Clone(course.State().Credentials), func(name string) bool {
		reach := course.ReachOf(name)
		return !trust.Holds(role, reach) && (!role.IsMaster() || !reach.Any(phases.StaticTokens))
	})
	if i := slices.IndexFunc(held, func(name string) bool { return course.ReachOf(name).Any(phases.PodCA) }); i > 0 {
		held[0], held[i] = held[i], held[0]
	}
	return held
}
