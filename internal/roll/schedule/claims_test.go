package schedule

import (
	"strings"
	"testing"

	"rotator/internal/harm"
	"rotator/internal/kube"
)

func TestOneLookAtKarpentersNodes(t *testing.T) {
	for name, c := range map[string]struct {
		unavailable string
		canaryGone  bool
		held        map[string]bool
		arrange     func(*world)
		permitted   Permit

		drift, delete, outcome string
	}{
		"a canary drifts":        {unavailable: "0", drift: "k0", outcome: "wait for Karpenter to replace 4 nodes"},
		"then the surge":         {unavailable: "0", canaryGone: true, drift: "k1 k2"},
		"a budget deletes":       {unavailable: "3", canaryGone: true, delete: "k1 k2 k3"},
		"a held node goes last":  {unavailable: "0", held: map[string]bool{"k0": true}, drift: "k1"},
		"outside a window":       {unavailable: "1", permitted: notNow, outcome: "stand by"},
		"one is being disrupted": {unavailable: "0", canaryGone: true, arrange: func(w *world) { w.editNode("k3", func(node *kube.Node) { node.Disrupted = true }) }, drift: "k1"},
		"a pause waits for that": {unavailable: "0", permitted: stopped, arrange: func(w *world) { w.editNode("k3", func(node *kube.Node) { node.Disrupted = true }) }, outcome: "wait for Karpenter"},
		"a new node fails": {unavailable: "0", outcome: "wait for Karpenter's new node k4", arrange: func(w *world) {
			w.Standing.Problems = map[string]harm.Problem{"k4": {Machine: harm.Machine{ID: "k4"}, Stage: harm.Failing}}
		}},
		"held by its NodePool": {unavailable: "0", drift: "k1", arrange: func(w *world) {
			w.Leave.Groups = []string{"spot"}
			w.editNode("k0", func(node *kube.Node) { node.NodePool = "spot" })
		}},
	} {
		w, claims := newWorld("2", c.unavailable).withKarpenters("k", 4, 1), NewClaims(c.held, &Timings{})
		if c.arrange != nil {
			c.arrange(w)
		}
		if claims.Look(&w.Picture); c.canaryGone {
			w.terminate("k0")
			claims.Look(&w.Picture)
		}
		got := claims.Decide(&w.Picture, c.permitted)
		if strings.Join(IDs(got.Drift), " ") != c.drift || strings.Join(IDs(got.Delete), " ") != c.delete || !strings.HasPrefix(describe(got.Outcome), c.outcome) {
			t.Errorf("%s: drifts %v, deletes %v; %s", name, IDs(got.Drift), IDs(got.Delete), describe(got.Outcome))
		}
	}
}
