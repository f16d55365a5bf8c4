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

const reloaderDomain = "reloader.stakater.com"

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
	return r.auto || r.search && object != nil && object.Matches || r.lists(name)
}

func (r reloaderRule) lists(name string) bool {
	return slices.Contains(r.names, name) || slices.ContainsFunc(r.patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
}

// parseReloader reports whether the annotations choose any object, and whether
// there are any at all: `auto: "false"` is a way to opt out.
func (p *Policy) parseReloader(annotations, onTemplate map[string]string) (chooses, mentioned bool) {
	p.reloader = map[consumers.Kind]reloaderRule{}
	for _, kind := range Kinds {
		const auto, search = reloaderDomain + "/auto", reloaderDomain + "/search"
		kindAuto, reload := string(kind)+"."+auto, string(kind)+"."+reloaderDomain+"/reload"
		hasTrigger := func(in map[string]string) bool {
			return slices.ContainsFunc([]string{auto, search, kindAuto, reload}, func(name string) bool { _, has := in[name]; return has })
		}
		triggers := annotations
		if !hasTrigger(annotations) {
			triggers = onTemplate
		}

		rule := reloaderRule{
			auto:     p.isTrue(triggers, auto) || p.isTrue(triggers, kindAuto),
			search:   triggers[search] == "true",
			excluded: split(annotations[string(kind)+"s.exclude."+reloaderDomain+"/reload"]),
		}
		p.note(reload, rule.parsePatterns(triggers[reload]))
		p.reloader[kind] = rule
		chooses = chooses || rule.auto || rule.search || len(rule.names)+len(rule.patterns) > 0
		mentioned = mentioned || hasTrigger(triggers)
	}
	const pause = "deployment." + reloaderDomain + "/pause-period"
	if value, has := annotations[pause]; has {
		p.note(pause, p.parseDebounce(value))
	}
	return chooses, mentioned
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

func (p *Policy) isTrue(annotations map[string]string, name string) bool {
	value, err := strconv.ParseBool(annotations[name])
	noted := slices.ContainsFunc(p.Problems, func(problem Problem) bool { return problem.Annotation == name })
	if err != nil && annotations[name] != "" && !noted {
		p.note(name, fmt.Errorf("%q is not true or false", annotations[name]))
	}
	return value
}
