package schedule

import (
	"slices"
	"testing"

	"rotator/internal/harm"
	"rotator/internal/kops"
)

func TestWhichNodesAreReaped(t *testing.T) {
	gaveUp := func(w *world) { w.Standing.Problems = map[string]harm.Problem{"a1": {Stage: harm.NeverJoined}} }
	unbootable := func(w *world) { w.machine("a1").Unbootable = true }
	for name, c := range map[string]struct {
		arrange           []func(*world)
		inherited, reaped bool
	}{
		"one that is booting":       {nil, true, false},
		"one that cannot boot":      {[]func(*world){unbootable}, false, true},
		"but has joined":            {[]func(*world){unbootable, func(w *world) { w.join("a1") }}, true, false},
		"but is held":               {[]func(*world){unbootable, func(w *world) { w.Leave.Groups = []string{"a"} }}, true, false},
		"but nodes fail together":   {[]func(*world){unbootable, func(w *world) { w.failTogether("x", "y") }}, true, false},
		"one that gave up earlier":  {[]func(*world){gaveUp}, true, true},
		"the roll's own failed one": {[]func(*world){gaveUp}, false, false},
	} {
		w := newWorld("1", "0").with("a", kops.Node, 1, 0)
		w.launch(w.Groups[0])
		for _, arrange := range c.arrange {
			arrange(w)
		}
		if _, nodes := w.Reapable(map[string]bool{"a1": c.inherited}); slices.Equal(IDs(nodes), []string{"a1"}) != c.reaped {
			t.Errorf("%s: reaps %v", name, IDs(nodes))
		}
	}
}
