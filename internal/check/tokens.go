package check

import (
	"slices"

	"rotator/internal/finding"
	"rotator/internal/handout"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// RevokedTokens names who would be left with a revoked token when these Secrets are reissued.
func RevokedTokens(course *intent.Course, pods observe.Cached, stale []kube.TokenSecret) []finding.Finding {
	consumers := pods.BySecret()
	var external, stuck []report.Subject
	for _, secret := range handout.UsedFromOutside(stale, pods.Pods()) {
		external = append(external, report.Subject{Name: secret.String(), Reason: "last used on " + secret.LastUsed + ", and no pod mounts it"})
	}
	for _, secret := range stale {
		for _, pod := range consumers[secret.Ref] {
			if why := Unmanaged(pod); why != "" {
				stuck = append(stuck, PodSubject(pod, why))
			}
		}
	}
	revoked := func(secret report.Subject) bool { return course.Overrides.Named.Tokens.Cover("Secret " + secret.Name) }
	emergency, phase := course.State().Emergency(), course.PhaseOf(phases.ReissueTokens)
	return slices.Concat(
		finding.Blocker("external-tokens", "after promote move their users to a second Secret and delete the first, or get ready to hand out the new tokens (--hook can) and pass --revoke-external-tokens",
			"reissuing revokes %s that seem to be used from outside", words.Count(len(external), "token Secret")).
			Unless(emergency || course.Overrides.RevokeExternalTokens).UnlessAll(revoked).In(phase).About(external),
		finding.Blocker("unmanaged-pods", "let them end, or pass --force-pods", "%s would be left with a revoked token", words.Count(len(stuck), "pod")).
			Unless(emergency || course.Overrides.ForcePods).UnlessAll(forced(course)).In(phase).About(stuck),
	)
}
