package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

// Reloader's annotations on a workload.
const (
	reloaderDomain = "reloader.stakater.com"
	reloaderAuto   = reloaderDomain + "/auto"
	reloaderSearch = reloaderDomain + "/search"
	reloaderPause  = "deployment." + reloaderDomain + "/pause-period"
)

func autoOf(kind consumers.Kind) string   { return string(kind) + "." + reloaderAuto }
func reloadOf(kind consumers.Kind) string { return string(kind) + "." + reloaderDomain + "/reload" }
func excludeOf(kind consumers.Kind) string {
	return string(kind) + "s.exclude." + reloaderDomain + "/reload"
}

// Kinds are the kinds of object that a workload can use.
var Kinds = []consumers.Kind{consumers.Secret, consumers.ConfigMap}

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

// parseReloader reports whether the annotations choose any object, and whether
// there are any at all: `auto: "false"` is a way to opt out.
func (p *Policy) parseReloader(annotations, onTemplate map[string]string) (chooses, mentioned bool) {
	p.reloader = map[consumers.Kind]reloaderRule{}
	for _, kind := range Kinds {
		triggers := annotations
		if !hasTrigger(annotations, kind) {
			triggers = onTemplate
		}
		rule := reloaderRule{
			auto:     p.isTrue(triggers, reloaderAuto) || p.isTrue(triggers, autoOf(kind)),
			search:   triggers[reloaderSearch] == "true",
			excluded: split(annotations[excludeOf(kind)]),
		}
		p.note(reloadOf(kind), rule.parsePatterns(triggers[reloadOf(kind)]))
		p.reloader[kind] = rule
		chooses = chooses || rule.choosesAny()
		mentioned = mentioned || hasTrigger(triggers, kind)
	}
	if value, has := annotations[reloaderPause]; has {
		p.note(reloaderPause, p.parseDebounce(value))
	}
	return chooses, mentioned
}

func hasTrigger(annotations map[string]string, kind consumers.Kind) bool {
	for _, name := range []string{reloaderAuto, reloaderSearch, autoOf(kind), reloadOf(kind)} {
		if _, has := annotations[name]; has {
			return true
		}
	}
	return false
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
	noted := slices.ContainsFunc(p.Problems, func(problem Problem) bool { return problem.Annotation == name })
	if err != nil && annotations[name] != "" && !noted {
		p.note(name, fmt.Errorf("%q is not true or false", annotations[name]))
	}
	return value
}
