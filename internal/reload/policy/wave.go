package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/peer"
)

func (p *Policy) parseWave(annotations map[string]string) {
	if !p.Install.Wave || annotations[peer.WaveUpdate] != "true" {
		return
	}
	p.AskedBy, p.everyUse = peer.WaveUpdate, true
	for _, kind := range Kinds {
		for _, item := range split(annotations[peer.WaveExtraOf(kind)]) {
			ref := consumers.Ref{Kind: kind, Name: item}
			namespace, name, foreign := strings.Cut(item, "/")
			if foreign {
				ref.Namespace, ref.Name = namespace, name
			}
			if !consumers.ValidName(ref.Name) || !consumers.ValidName(namespace) {
				p.note(peer.WaveExtraOf(kind), fmt.Errorf("%q is not NAME or NAMESPACE/NAME", item))
				continue
			}
			p.extras = append(p.extras, ref)
		}
	}
	if scheduler, disabled := annotations[peer.WaveScheduling]; disabled {
		p.Scheduler = cmp.Or(scheduler, corev1.DefaultSchedulerName)
	}
}

// confine drops the objects of other namespaces that the install does not share.
// Their digests would let this namespace test guesses at their values.
func (p *Policy) confine(namespace string) {
	var allowed []consumers.Ref
	for _, ref := range p.extras {
		shared := p.Install.CrossNamespace
		switch {
		case ref.Namespace == "" || ref.Namespace == namespace:
			allowed = append(allowed, consumers.Ref{Kind: ref.Kind, Name: ref.Name})
		case slices.Contains(shared, ref.Namespace) || slices.Contains(shared, "*"):
			allowed = append(allowed, ref)
		default:
			p.idle(peer.WaveExtraOf(ref.Kind), "%s/%s is not followed, because --cross-namespace-sources does not list its namespace", ref.Namespace, ref.Name)
		}
	}
	p.extras = allowed
}
