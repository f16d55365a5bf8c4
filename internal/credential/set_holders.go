package credential

import (
	"context"

	"rotator/internal/check"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/trust"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// BootOf says what a machine that was launched like this holds.
func (s *Scope) BootOf(role kops.Role, launch observe.Launch) Boot {
	return Boot{Role: role, Launch: launch, Profile: s.state().Profiles[launch.ConfigHash]}
}

// LaunchOf reads an instance's template settings only if a credential is among them.
func (s *Set) LaunchOf(ctx context.Context, instance cloud.Instance, withSettings bool) (observe.Launch, error) {
	if withSettings {
		return s.Machines.LaunchOf(ctx, instance)
	}
	boot, err := s.Machines.InstanceBoot(ctx, instance)
	return observe.Launch{Boot: boot}, err
}

// Stale says why a machine that booted like this will not do at a point of trust, or "".
func (s *Set) Stale(boot Boot, at phases.Trust) string {
	if boot.RunningNode && s.direction().SparesNodes(at) { // all else waits for the one roll
		return s.clusterCA().stale(boot, at)
	}
	return first(rotated[bootJudge](s), func(each bootJudge) string { return each.stale(boot, at) })
}

// Cutoff is the latest time before which a machine of a role is stale for what no template shows.
func (s *Set) Cutoff(role kops.Role) (latest Cutoff) {
	for _, each := range rotated[liveReader](s) {
		if cutoff := each.cutoff(role); cutoff.At.After(latest.At) {
			latest = cutoff
		}
	}
	return latest
}

// StalePods lists the pods that will not do at a point of trust.
func (s *Set) StalePods(ctx context.Context, at phases.Trust) ([]check.StalePod, error) {
	var tests []func(kube.Pod) string
	if rule := trust.PodRuleAt(s.state(), s.Course.Reach(), at); rule.RootCA || rule.Tokens {
		tokenSecrets, err := s.API.TokenSecretRefs(ctx)
		if err != nil {
			return nil, err
		}
		tests = append(tests, func(pod kube.Pod) string { return rule.Stale(pod, trust.UsesOf(s.API, pod, tokenSecrets)) })
	}
	for _, each := range rotated[podJudge](s) {
		test, err := each.stalePods(ctx, at)
		if err != nil {
			return nil, err
		}
		if test != nil {
			tests = append(tests, test)
		}
	}
	if len(tests) == 0 {
		return nil, nil
	}
	var stale []check.StalePod
	for _, pod := range s.API.Running() {
		if reason := first(tests, func(test func(kube.Pod) string) string { return test(pod) }); reason != "" {
			stale = append(stale, check.StalePod{Pod: pod, Reason: reason})
		}
	}
	return stale, nil
}
