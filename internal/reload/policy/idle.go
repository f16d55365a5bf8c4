package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/peer"
)

const belongsOnWorkload = "it is on the pod template, and belongs in the workload's own metadata"

// noteIdle names each annotation of Reloader or Wave that does nothing where it stands.
func (p *Policy) noteIdle(annotations, onTemplate map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if why := p.whyIdle(name, annotations); why != "" {
			p.idle(p.Install.Renamed.Of(name), "%s", why)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(onTemplate)) {
		if value, has := annotations[name]; has && value == onTemplate[name] {
			continue // charts often put one set in both places
		}
		if why := p.whyIdleOnTemplate(name, annotations, onTemplate); why != "" {
			p.idle(p.Install.Renamed.Of(name), "%s", why)
		}
	}
}

func (p *Policy) whyIdleOnTemplate(name string, annotations, onTemplate map[string]string) string {
	if !peer.Owns(name) {
		return ""
	}
	isTrigger, counts := false, false
	for _, kind := range followable {
		if p.Install.Reads(kind) && slices.Contains(triggersOf(kind), name) {
			isTrigger, counts = true, counts || firstTrigger(annotations, kind) == ""
		}
	}
	switch {
	case isTrigger && !counts:
		return "it is on the pod template, and the workload's own annotations go before those"
	case isTrigger, name == peer.LastReloaded, name == peer.WaveHash:
		return p.whyIdle(name, onTemplate)
	case p.whyIdle(name, onTemplate) == unknown:
		return unknown
	}
	return belongsOnWorkload
}

const unknown = "neither Reloader nor Wave has such an annotation; check its spelling"

func (p *Policy) whyIdle(name string, annotations map[string]string) string {
	if !peer.Owns(name) {
		return ""
	}
	value := annotations[name]
	for _, kind := range followable {
		switch name {
		case peer.AutoOf(kind), peer.ReloadOf(kind), peer.ExcludeOf(kind), peer.WaveExtraOf(kind):
			if !p.Install.Reads(kind) {
				return notRead(kind)
			}
		}
		switch name {
		case peer.AutoOf(kind):
			return p.whyNoOptOut(value, kind)
		case peer.ReloadOf(kind):
			return ""
		case peer.ExcludeOf(kind):
			return unless(p.Managed, nothingFollowed)
		case peer.WaveExtraOf(kind):
			return unless(p.AskedBy == peer.WaveUpdate, `it needs `+peer.WaveUpdate+`: "true", and a controller that runs with --wave`)
		}
	}
	switch name {
	case peer.LastReloaded, peer.WaveHash: // what the peers wrote
		return ""
	case peer.Auto:
		return p.whyNoOptOut(value, "")
	case peer.Search:
		return unless(value == "true" || value == "false", fmt.Sprintf(`only "true" counts, not %q`, value))
	case peer.PausePeriod, peer.RolloutStrategy:
		return unless(p.Managed, nothingFollowed)
	case peer.Match, peer.Ignore:
		return "it belongs on a Secret or a ConfigMap"
	case peer.PausedAt:
		return "Reloader paused this Deployment, and rotator will not resume it: run `kubectl rollout resume`, and remove the annotation"
	case peer.WaveUpdate:
		if value == "true" {
			return unless(p.Install.Wave, "the controller runs without --wave")
		}
		return unless(value == "false", fmt.Sprintf(`only "true" counts, not %q`, value))
	case peer.WaveScheduling:
		return unless(p.Scheduler != "", "Wave keeps these pods from being scheduled, and only a controller that runs with --wave undoes that")
	}
	return unknown
}

const nothingFollowed = "no annotation of this workload follows any object"

// whyNoOptOut is for a false auto, of one kind or of all, that another annotation overrules.
func (p *Policy) whyNoOptOut(value string, kind consumers.Kind) string {
	on, err := strconv.ParseBool(value)
	overruled := p.everyUse || p.reloader[kind].auto
	return unless(on || err != nil || !overruled || p.Action == None, "it is false, but another annotation follows these objects all the same")
}

func notRead(kind consumers.Kind) string {
	if kind == consumers.ProviderClass {
		return "the controller runs without --enable-csi-integration"
	}
	return "the controller runs with --resources-to-ignore=" + kind.Plural()
}

func unless(fine bool, why string) string {
	if fine {
		return ""
	}
	return why
}

// Unmatched finds the names in annotations that lead nowhere, which are most often mistyped.
func (p Policy) Unmatched(uses []consumers.Use, objects digest.Objects) []Problem {
	found := map[string]error{}
	report := func(annotation, format string, args ...any) {
		found[annotation] = errors.Join(found[annotation], fmt.Errorf(format, args...))
	}
	inUse := func(ref consumers.Ref) bool {
		return slices.ContainsFunc(uses, func(use consumers.Use) bool { return use.Ref() == ref || use.Ref().Object() == ref })
	}
	check := func(annotation string, ref consumers.Ref) {
		switch object := objects.Get(ref.Object()); {
		case !p.Install.Reads(ref.Kind):
			if !peer.Owns(annotation) {
				report(annotation, "%s: %s", ref, notRead(ref.Kind))
			}
		case inUse(ref): // the pod spec agrees, so it is absent and not mistyped
		case object == nil:
			report(annotation, "%s is not found", ref.Object())
		case !object.Has(ref.Key):
			report(annotation, "%s has no key %q", ref.Object(), ref.Key)
		}
	}
	for _, ref := range p.watch {
		check(Watch, ref)
	}
	for _, ref := range p.ignore {
		check(Ignore, ref)
	}
	for _, ref := range p.Snapshot.Objects {
		if !inUse(ref.Object()) {
			report(Snapshot, "the pod template does not use %s", ref.Object())
		}
	}
	for _, ref := range p.extras {
		check(peer.WaveExtraOf(ref.Kind), ref)
	}
	for kind, rule := range p.reloader {
		for _, name := range rule.excluded {
			check(peer.ExcludeOf(kind), consumers.Ref{Kind: kind, Name: name})
		}
		if p.Install.OnCreate {
			continue // such names are meant to be absent at first
		}
		for _, name := range rule.names {
			check(peer.ReloadOf(kind), consumers.Ref{Kind: kind, Name: name})
		}
		for _, pattern := range rule.patterns {
			if !slices.ContainsFunc(objects.Names(kind), pattern.MatchString) {
				report(peer.ReloadOf(kind), "no %s matches %s", kind, pattern)
			}
		}
	}
	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(found)) {
		problems = append(problems, Problem{Annotation: p.Install.Renamed.Of(name), Err: found[name], Idle: peer.Owns(name)})
	}
	return problems
}
