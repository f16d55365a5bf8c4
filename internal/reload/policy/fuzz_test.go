package policy

import (
	"slices"
	"testing"
)

// A bad annotation is reported under its own name, and never ends the controller.
func FuzzAnnotations(f *testing.F) {
	names := []string{"rotator/watch", "rotator/ignore", "rotator/on-change", "rotator/debounce", "secret.reloader.stakater.com/reload", "reloader.stakater.com/auto"}
	for i, value := range []string{"secret/db:password, configmap/*", "secret/", "evict", "1h30", "db-(.*", " TRUE "} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		name := names[int(which)%len(names)]
		problems := Parse(map[string]string{name: value}, nil, Defaults{}).Problems
		if slices.ContainsFunc(problems, func(problem Problem) bool { return problem.Annotation != name || problem.Err == nil }) {
			t.Errorf("%s=%q has the problems %v", name, value, problems)
		}
	})
}
