package check

import (
	"slices"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// RevokedTokens names who would be left with a revoked token when these Secrets are reissued.
func RevokedTokens(course *intent.Course, pods observe.Cached, stale []kube.TokenSecret) []finding.Finding {
	consumers, mounted := pods.BySecret(), pods.MountedSecrets()
	var external, stuck []report.Subject
	for _, secret := range stale {
		if secret.LastUsed != "" && !mounted[secret.Ref] {
			external = append(external, report.Subject{Name: secret.String(), Reason: "last used on " + secret.LastUsed + ", and no pod mounts it"})
		}
		for _, pod := range consumers[secret.Ref] {
			if why := Unmanaged(pod); why != "" {
				stuck = append(stuck, PodSubject(pod, why))
			}
		}
	}
	emergency, phase := course.State().Emergency(), course.PhaseOf(phases.ReissueTokens)
	return slices.Concat(
		finding.Blocker("external-tokens", "get ready to hand out the new tokens (--hook can) and pass --revoke-external-tokens",
			"reissuing revokes %s that seem to be used from outside", words.Count(len(external), "token Secret")).
			Unless(emergency || course.Overrides.RevokeExternalTokens).In(phase).About(external),
		finding.Blocker("unmanaged-pods", "let them end, or pass --force-pods", "%s would be left with a revoked token", words.Count(len(stuck), "pod")).
			Unless(emergency || course.Overrides.ForcePods).In(phase).About(stuck),
	)
}
