package policy

import (
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kinds"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/workload"
)

// Of is Parse, less what the workload's kind or namespace rules out.
func Of(w workload.Workload, defaults Defaults) Policy {
	if w.MadeByCronJob() {
		return Policy{Action: None, Install: defaults}
	}
	p := Parse(w.Object.GetAnnotations(), w.Template.Annotations, defaults)
	p.confine(w.Namespace)
	p.noteIdleOnJobTemplate(w)
	if _, has := w.Object.GetAnnotations()[peer.RolloutStrategy]; has && w.Kind != kinds.Rollout {
		p.RestartsInPlace = false
		p.idle(peer.RolloutStrategy, "it is for Argo Rollouts, and this is a %s", w.Kind)
	}
	if p.Snapshot.Any() && !slices.Contains(workload.Kinds, w.Kind) {
		p.Snapshot = Pinning{}
		p.note(Snapshot, fmt.Errorf("a %s cannot be pinned", w.Kind))
	}
	if w.Kind.Runs() && (p.Action == Evict || p.Action == Notify) {
		p.Action = None
		p.note(OnChange, fmt.Errorf("a %s takes restart or none", w.Kind))
	}
	if w.Borrowed != "" {
		return p.Refused("its pod template is that of the %s, so annotate that", w.Borrowed)
	}
	return p
}

// noteIdleOnJobTemplate is for annotations that reach only a CronJob's Jobs, which are left alone.
func (p *Policy) noteIdleOnJobTemplate(w workload.Workload) {
	for _, name := range slices.Sorted(maps.Keys(w.OnJobTemplate)) {
		value := w.OnJobTemplate[name]
		repeated := w.Object.GetAnnotations()[name] == value || w.Template.Annotations[name] == value
		ofAPeer := peer.Owns(name) || slices.Contains(slices.Collect(maps.Values(p.Install.Renamed)), name)
		if ofAPeer && !repeated {
			p.idle(name, "it is on the job template, and belongs in the CronJob's own metadata")
		}
	}
}

// Refused leaves the workload alone, and says why if an annotation asked for more.
func (p Policy) Refused(format string, args ...any) Policy {
	refused := Policy{Action: None, Install: p.Install, Problems: p.Problems}
	if p.AskedBy != "" && p.Action != None {
		refused.idle(p.AskedBy, format, args...)
	}
	return refused
}
