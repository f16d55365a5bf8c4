package rotation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

// launchDifferences names how two launches differ, apart from their keys and their nodeup configs.
// It quotes nothing of user data, which can hold secrets.
func launchDifferences(old, next launch) []string {
	var found []string
	switch {
	case old.template == nil && next.template != nil:
		found = append(found, "its launch template version is gone, and so cannot be compared")
	case next.template != nil:
		for _, name := range differingKeys(old.template, next.template) {
			found = append(found, fmt.Sprintf("%s from %s to %s", name, cmp.Or(old.template[name], "none"), cmp.Or(next.template[name], "none")))
		}
	}
	// Tags can be many, so the user data comes first.
	if old.flaw != nil {
		return append([]string{old.flaw.Error()}, found...)
	}
	return append(differingKeys(old.Settings, next.Settings), found...)
}

func differingKeys(a, b map[string]string) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return a[name] == b[name] })
}

// configDifferences names what a running machine shows to differ from a nodeup config.
// Its own config cannot be compared, because kOps overwrites that in place.
func configDifferences(machine kube.RunningMachine, issuer string, next kops.NodeupConfig) []string {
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
