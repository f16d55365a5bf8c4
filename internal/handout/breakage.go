package handout

import (
	"fmt"
	"slices"

	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Breakages lists the kinds of holder outside the cluster that the rotation has yet to break, in the order of its phases.
// Static tokens matter only where API servers accept them.
func (r Rotation) Breakages(acceptsStaticTokens bool) (breakages []report.Breakage) {
	old := "old"
	if r.Rollback {
		old = "withdrawn"
	}
	add := func(reach phases.Reach, holder string, at phases.Name, remedy string, possibleAfter phases.Name) {
		credential := phases.Reaching(reach)
		if !r.Rotates(credential) || r.Passed(at) {
			return
		}
		if r.Strategy == phases.Emergency {
			possibleAfter = at
		}
		breakages = append(breakages, report.Breakage{Holder: holder, Credential: credential, Phase: string(at), Remedy: fmt.Sprintf("%s, after %s", remedy, possibleAfter)})
	}
	add(phases.PodCA, "a kubeconfig with only the "+old+" CA", r.NeedsCA(), "give it `rotator ca-bundle`", phases.Stage)
	if r.Strategy == phases.Emergency {
		add(phases.PodTokens, "a token Secret's token", r.Revocation(), "hand out the reissued one", r.Revocation())
	} else if r.Shortcut != phases.Final { // none was ever signed by the withdrawn key
		add(phases.PodTokens, "a token Secret's token", r.Revocation(), "switch to a second Secret", r.Switch())
	}
	add(phases.PodCA, "a certificate from the "+old+" CA", r.Cutoff(), "give it `rotator kubeconfig --user`", phases.Stage)
	if r.Shortcut != phases.Final {
		add(phases.PodTokens, "a token from `kubectl create token`", r.Cutoff(), "ask for another", r.Switch())
	}
	if acceptsStaticTokens && (!r.Rollback || r.Shortcut == "") {
		add(phases.StaticTokens, "a static token", r.Cutoff(), "give it one from `kops get secrets`", r.Cutoff())
	}
	order := r.Strategy.Names()
	slices.SortStableFunc(breakages, func(a, b report.Breakage) int {
		return slices.Index(order, phases.Name(a.Phase)) - slices.Index(order, phases.Name(b.Phase))
	})
	return breakages
}
