package schedule

import (
	"strings"
	"testing"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/pkg/cloud"
)

// masters has one group for each master: a0, b0 and c0, of which so many are stale.
func masters(stale int) *world {
	w := newWorld("1", "0")
	for i, name := range []string{"a", "b", "c"} {
		if i < stale {
			w.with(name, kops.ControlPlane, 1, 0)
		} else {
			w.with(name, kops.ControlPlane, 0, 1)
		}
	}
	return w
}

func lookAtMasters(m *Masters, w *world, permitted Permit) (string, []Uncordon) {
	draining, uncordons := m.Look(&w.Picture, permitted)
	d, outcome := m.Decide(&w.Picture, w.MasterProblems(draining), permitted)
	if d != nil {
		return "drain " + d.Machine.ID, uncordons
	}
	return describe(outcome), uncordons
}

func TestOneLookAtTheMasters(t *testing.T) {
	for name, c := range map[string]struct {
		stale     int
		arrange   func(*world)
		permitted Permit
		want      string
	}{
		"none is stale":             {0, nil, allowed, "done"},
		"the first goes":            {3, nil, allowed, "drain a0"},
		"a sick one goes first":     {3, func(w *world) { w.editNode("b0", unready) }, allowed, "drain b0"},
		"not with two sick":         {3, func(w *world) { w.editNode("a0", unready); w.editNode("b0", unready) }, allowed, "wait for master b0"},
		"not while a new one is":    {2, func(w *world) { w.editNode("c0", unready) }, allowed, "wait for master c0 (its Node is not ready)"},
		"not while one is missing":  {3, func(w *world) { w.terminate("c0") }, allowed, "wait for master c (its group has yet to launch"},
		"not while nodes fail":      {2, func(w *world) { w.failTogether("n0", "n1") }, allowed, "wait for n0, n1 to recover"},
		"unless it is a rollback":   {2, func(w *world) { w.failTogether("n0", "n1"); w.Mending = true }, allowed, "drain a0"},
		"an interval":               {3, func(w *world) { w.Pace.MasterInterval, w.LastMasterEnded = time.Minute, w.Now }, allowed, "wait for the interval"},
		"an old one shuts down":     {0, func(w *world) { w.launch(w.Groups[0]).State = cloud.Terminating }, allowed, "wait for master a1 (it is still shutting down)"},
		"outside a window":          {3, nil, notNow, "stand by"},
		"no pause with one missing": {3, func(w *world) { w.terminate("a0") }, stopped, "wait for master a"},
		"nothing left to pause":     {0, nil, stopped, "done"},
		"a held group":              {2, func(w *world) { w.Leave.Groups = []string{"a"} }, allowed, "drain b0"},
	} {
		w := masters(c.stale)
		if c.arrange != nil {
			c.arrange(w)
		}
		if got, _ := lookAtMasters(NewMasters(&Timings{}), w, c.permitted); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestAPauseFinishesADrainUnlessThatHasStalled(t *testing.T) {
	w, m := masters(3), NewMasters(&Timings{})
	lookAtMasters(m, w, allowed)
	w.editNode("a0", retiring)
	m.current.heldBy("a pod", kube.ErrBudget)
	if got, uncordons := lookAtMasters(m, w, stopped); got != "drain a0" || len(uncordons) > 0 {
		t.Errorf("at first: %s, uncordoning %v", got, uncordons)
	}
	w.pass(heldAfter)
	if got, uncordons := lookAtMasters(m, w, stopped); got != "stand by" || len(uncordons) != 1 {
		t.Errorf("once it has stalled: %s, uncordoning %v", got, uncordons)
	}
}

func TestAMasterIsExpectedToTakeAsLongAsTheLastDid(t *testing.T) {
	timings := &Timings{Boot: 3 * time.Minute}
	w, m := masters(3), NewMasters(timings)
	if got := timings.Of(permit.ReplaceMaster).Takes; got != 3*time.Minute+usualDrain {
		t.Errorf("before any: %v", got)
	}
	lookAtMasters(m, w, allowed)
	m.current.cordoned = true
	w.pass(time.Minute)
	w.terminate("a0")
	m.Terminated(w.Now)
	w.pass(7 * time.Minute)
	w.join(w.launch(w.Groups[0]).ID)
	lookAtMasters(m, w, notNow)
	if got := timings.Of(permit.ReplaceMaster).Takes; got != 8*time.Minute {
		t.Errorf("after one: %v", got)
	}
}
