package schedule

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

func TestOneLookAtTheNodes(t *testing.T) {
	// replaced has a0 detached, and its replacement ready.
	replaced := func(w *world) {
		w.machine("a0").Detached = true
		w.join(w.launch(w.Groups[0]).ID)
	}
	for name, c := range map[string]struct {
		surge, unavailable string
		stale, fresh       int
		arrange            func(*world)
		answers            Answers
		permits            NodePermits

		detach, drain, uncordon, outcome string
	}{
		"nothing is stale":         {surge: "2", unavailable: "0", fresh: 3, outcome: "done"},
		"a canary goes alone":      {surge: "3", unavailable: "2", stale: 4, detach: "a0", outcome: "wait for a to launch"},
		"a canary in place":        {surge: "0", unavailable: "2", stale: 4, drain: "a0"},
		"then the whole surge":     {surge: "3", unavailable: "0", stale: 4, fresh: 1, detach: "a0 a1 a2"},
		"or all that may be gone":  {surge: "0", unavailable: "2", stale: 4, fresh: 1, drain: "a0 a1"},
		"a surge rounds up":        {surge: "21%", unavailable: "0", stale: 4, fresh: 1, detach: "a0 a1"},
		"a shortfall rounds down":  {surge: "0", unavailable: "39%", stale: 4, fresh: 1, drain: "a0"},
		"but never to none":        {surge: "0", unavailable: "1%", stale: 4, fresh: 1, drain: "a0"},
		"a replaced node drains":   {surge: "1", unavailable: "0", stale: 3, arrange: replaced, drain: "a0"},
		"a held node goes last":    {surge: "1", unavailable: "0", stale: 2, answers: Answers{Held: map[string]bool{"a0": true}}, detach: "a1"},
		"the group's own limit":    {surge: "3", unavailable: "0", stale: 4, fresh: 1, arrange: func(w *world) { w.Groups[0].Limits.MaxSurge = new(intstr.FromInt32(2)) }, detach: "a0 a1"},
		"a group replaced by hand": {surge: "3", unavailable: "1", stale: 1, arrange: func(w *world) { w.Groups[0].Limits.DrainAndTerminate = new(false) }, outcome: "error: a0 must be replaced"},
		"a node that is down uses the budget": {
			surge: "0", unavailable: "1", stale: 2, fresh: 2, arrange: func(w *world) { w.editNode("a3", unready) }, outcome: "wait for a3 to join",
		},
		"a balancer keeps its last target": {
			surge: "2", unavailable: "0", stale: 2, fresh: 1, arrange: func(w *world) { w.Groups[0].Balancers = []string{"lb"} },
			answers: Answers{Healthy: map[string][]string{"lb": {"a0"}}}, outcome: "wait for room",
		},
		"nodes that fail together": {surge: "2", unavailable: "2", stale: 4, arrange: func(w *world) { w.failTogether("a0", "a1") }, outcome: "wait for a0, a1 to recover"},
		"an interval": {
			surge: "0", unavailable: "1", stale: 2, outcome: "wait for the interval",
			arrange: func(w *world) { w.Pace.NodeInterval, w.LastNodeEnded = time.Minute, w.Now.Add(-time.Second) },
		},

		"outside a window":            {surge: "2", unavailable: "2", stale: 3, arrange: replaced, permits: NodePermits{notNow, notNow}, outcome: "stand by"},
		"time for a drain, no boot":   {surge: "2", unavailable: "2", stale: 3, arrange: replaced, permits: NodePermits{allowed, notNow}, drain: "a0"},
		"and no replacement is there": {surge: "2", unavailable: "2", stale: 3, permits: NodePermits{allowed, notNow}, outcome: "stand by"},
		"a pause uncordons what a killed run left": {
			surge: "1", unavailable: "0", stale: 2, arrange: func(w *world) { w.editNode("a1", retiring) }, permits: NodePermits{stopped, stopped}, uncordon: "a1", outcome: "stand by",
		},
		"a group that is left alone": {
			surge: "2", unavailable: "2", stale: 3, arrange: func(w *world) { w.Leave.Groups = []string{"a"}; w.editNode("a1", retiring) }, outcome: "done", uncordon: "a1",
		},
		"and another that is not": {
			surge: "2", unavailable: "0", stale: 3, arrange: func(w *world) { w.with("b", kops.Node, 2, 1).Leave.AllBut = []string{"b"} }, detach: "b0 b1",
		},
	} {
		w := newWorld(c.surge, c.unavailable).with("a", kops.Node, c.stale, c.fresh)
		if c.arrange != nil {
			c.arrange(w)
		}
		nodes := NewNodes(&Timings{})
		var detach, uncordon []string
		round, _, outcome := nodes.Look(&w.Picture, c.permits)
		if round != nil {
			actions := round.Decide(c.answers)
			for _, each := range actions.Detach {
				detach = append(detach, each.IDs...)
			}
			for _, each := range actions.Uncordon {
				uncordon = append(uncordon, each.Node)
			}
			outcome = round.Outcome()
		}
		got := []string{strings.Join(detach, " "), strings.Join(machinesOf(nodes.Drains()), " "), strings.Join(uncordon, " ")}
		if !slices.Equal(got, []string{c.detach, c.drain, c.uncordon}) || !strings.HasPrefix(describe(outcome), c.outcome) {
			t.Errorf("%s: detaches, drains and uncordons %q; %s", name, got, describe(outcome))
		}
	}
}

func TestStaleWarmInstancesGoFirstAndNeedAPermit(t *testing.T) {
	w := newWorld("1", "0").with("a", kops.Node, 2, 0)
	w.machine("a1").State = cloud.Warm
	if round, warm, _ := NewNodes(&Timings{}).Look(&w.Picture, NodePermits{}); round != nil || !slices.Equal(IDs(warm), []string{"a1"}) {
		t.Errorf("with a permit it terminates %v", IDs(warm))
	}
	if _, warm, _ := NewNodes(&Timings{}).Look(&w.Picture, NodePermits{notNow, notNow}); len(warm) > 0 {
		t.Errorf("without one it terminates %v", IDs(warm))
	}
}

func TestOnlyNodesThatWillGoAreAvoided(t *testing.T) {
	w := newWorld("1", "0").with("a", kops.Node, 1, 1).with("b", kops.Node, 1, 0)
	w.Leave.Groups = []string{"b"}
	w.editNode("b0", func(node *kube.Node) { node.Mark = kube.Avoided })
	round, _, _ := NewNodes(&Timings{}).Look(&w.Picture, NodePermits{})
	if got, want := round.Decide(Answers{}).Marks, map[string]kube.NodeMark{"a0": kube.Avoided, "b0": kube.Unmarked}; !maps.Equal(got, want) {
		t.Errorf("marks %v", got)
	}
}
