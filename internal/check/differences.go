package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rotator/internal/checkpoint"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
)

// LaunchDifferences names how two launches differ, apart from their keys and their nodeup configs.
// It quotes nothing of user data, which can hold secrets.
func LaunchDifferences(old, next observe.Launch) []string {
	var found []string
	switch {
	case old.Template == nil && next.Template != nil:
		found = append(found, "its launch template version is gone, and so cannot be compared")
	case next.Template != nil:
		for _, name := range differingKeys(old.Template, next.Template) {
			found = append(found, fmt.Sprintf("%s from %s to %s", name, cmp.Or(old.Template[name], "none"), cmp.Or(next.Template[name], "none")))
		}
	}
	// Tags can be many, so the user data comes first.
	if old.Flaw != nil {
		return append([]string{old.Flaw.Error()}, found...)
	}
	return append(differingKeys(old.Settings, next.Settings), found...)
}

func differingKeys(a, b map[string]string) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return a[name] == b[name] })
}

// ConfigDifferences names what a running machine shows to differ from a nodeup config.
// Its own config cannot be compared, because kOps overwrites that in place.
func ConfigDifferences(machine kube.RunningMachine, issuer string, next kops.NodeupConfig) []string {
	var found []string
	if issuers := next.APIServer.Issuers(); issuer != "" && len(issuers) > 0 && issuers[0] != issuer {
		change := fmt.Sprintf("the token issuer from %s to %s", issuer, issuers[0])
		if !slices.Contains(issuers, issuer) {
			change += ", after which every pod's token is refused"
		}
		found = append(found, change)
	}
	from, to := strings.TrimPrefix(machine.KubeletVersion, "v"), strings.TrimPrefix(next.KubernetesVersion, "v")
	// A version may also be the URL of a build.
	if from != "" && to != "" && from != to && !strings.Contains(to, "/") {
		found = append(found, fmt.Sprintf("Kubernetes from %s to %s", from, to))
	}
	for _, flag := range next.APIServer.ChangedFlags(machine.APIServerArgs) {
		found = append(found, "kube-apiserver's "+flag)
	}
	return found
}

// ChangedLaunches passes over a group that was not there before: it has no old machine.
func ChangedLaunches(before, now map[string]checkpoint.LaunchDigest) []report.Subject {
	var changed []report.Subject
	for _, name := range slices.Sorted(maps.Keys(now)) {
		switch was, known := before[name]; {
		case !known:
		case was.Config != now[name].Config:
			changed = append(changed, report.Subject{Name: name, Reason: "the nodeup config"})
		case was.Template != now[name].Template:
			changed = append(changed, report.Subject{Name: name, Reason: "the launch template"})
		}
	}
	return changed
}
