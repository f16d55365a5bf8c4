package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/peer"
)

// Kinds are the kinds of object that hold values.
var Kinds = []consumers.Kind{consumers.Secret, consumers.ConfigMap}

var followable = []consumers.Kind{consumers.Secret, consumers.ConfigMap, consumers.ProviderClass}

// reloaderRule is what Reloader's annotations say about one kind of object.
type reloaderRule struct {
	auto, search bool
	names        []string // patterns that can match only themselves
	patterns     []*regexp.Regexp
	excluded     []string
}

func (r reloaderRule) choosesUsed(name string, object *digest.Object) bool {
	found := r.search && object != nil && object.Matches
	return r.auto || found || r.lists(name)
}

func (r reloaderRule) lists(name string) bool {
	return slices.Contains(r.names, name) || slices.ContainsFunc(r.patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
}

func (r reloaderRule) choosesAny() bool {
	return r.auto || r.search || len(r.names) > 0 || len(r.patterns) > 0
}

// withUsualNames undoes the install's renaming, so that nothing else need know of it.
func (p *Policy) withUsualNames(annotations map[string]string) map[string]string {
	renamed := p.Install.Renamed
	if len(renamed) == 0 {
		return annotations
	}
	usual := maps.Clone(annotations)
	read := slices.Collect(maps.Values(renamed))
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if slices.Contains(read, name) {
			delete(usual, name)
		} else if renamed[name] != "" {
			delete(usual, name)
			p.idle(name, "the controller reads %s in its place", renamed[name])
		}
	}
	for name, instead := range renamed {
		if value, has := annotations[instead]; has {
			usual[name] = value
		}
	}
	return usual
}

func (p *Policy) parseReloader(annotations, onTemplate map[string]string) {
	p.reloader = map[consumers.Kind]reloaderRule{}
	for _, kind := range followable {
		if !p.Install.Reads(kind) {
			continue
		}
		triggers := annotations
		if firstTrigger(annotations, kind) == "" {
			triggers = onTemplate
		}
		rule := reloaderRule{
			auto:     p.isTrue(triggers, peer.Auto) || p.isTrue(triggers, peer.AutoOf(kind)),
			search:   triggers[peer.Search] == "true",
			excluded: split(annotations[peer.ExcludeOf(kind)]),
		}
		p.note(peer.ReloadOf(kind), rule.parsePatterns(triggers[peer.ReloadOf(kind)]))
		if rule.choosesAny() {
			p.AskedBy = p.Install.Renamed.Of(firstTrigger(triggers, kind))
		}
		// Only a value for auto opts out of --all, and only for the kinds that it covers.
		if p.Install.All && triggers[peer.Auto] == "" && triggers[peer.AutoOf(kind)] == "" {
			rule.auto = true
		}
		p.reloader[kind] = rule
	}
	if value := annotations[peer.PausePeriod]; value != "" {
		p.note(peer.PausePeriod, p.parseDebounce(value))
	}
	switch strategy := annotations[peer.RolloutStrategy]; strategy {
	case "restart":
		p.RestartsInPlace = true
	case "", "rollout":
	default:
		p.note(peer.RolloutStrategy, fmt.Errorf("%q is not rollout or restart", strategy))
	}
}

func triggersOf(kind consumers.Kind) []string {
	return []string{peer.ReloadOf(kind), peer.AutoOf(kind), peer.Search, peer.Auto}
}

func firstTrigger(annotations map[string]string, kind consumers.Kind) string {
	for _, name := range triggersOf(kind) {
		if _, has := annotations[name]; has {
			return name
		}
	}
	return ""
}

func (r *reloaderRule) parsePatterns(list string) (problems error) {
	for _, text := range split(list) {
		if regexp.QuoteMeta(text) == text {
			r.names = append(r.names, text)
			continue
		}
		// Anchored without a group, because that is how Reloader reads a|b.
		if pattern, err := regexp.Compile("^" + text + "$"); err != nil {
			problems = errors.Join(problems, err)
		} else {
			r.patterns = append(r.patterns, pattern)
		}
	}
	return problems
}

// isTrue notes a bad value once, though it is asked for each kind.
func (p *Policy) isTrue(annotations map[string]string, name string) bool {
	value, err := strconv.ParseBool(annotations[name])
	noted := slices.ContainsFunc(p.Problems, func(problem Problem) bool { return problem.Annotation == p.Install.Renamed.Of(name) })
	if err != nil && annotations[name] != "" && !noted {
		p.note(name, fmt.Errorf("%q is not true or false", annotations[name]))
	}
	return value
}
