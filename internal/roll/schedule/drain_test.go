package schedule

import (
	"errors"
	"strings"
	"testing"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

// draining has the pod on a0, which is cordoned.
func draining(kind string, edit func(*kube.Pod, *world)) (*world, *Drain, kube.Pod) {
	w := newWorld("1", "0").with("a", kops.Node, 1, 1)
	pod := kube.Pod{Ref: kube.Ref{Namespace: "shop", Name: "web-0"}, UID: "1", Node: "a0", Ready: true, Started: true}
	pod.Workload = kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: "shop", Name: "web"}}
	if edit != nil {
		edit(&pod, w)
	}
	w.index.PutPod(pod)
	d := newDrain(*w.machine("a0"), w.Now)
	for _, cordon := range Cordons(&w.Picture, []*Drain{d}) {
		cordon.Tried(true, w.Now)
	}
	return w, d, pod
}

func lookAtPods(w *world, d *Drain) string {
	Active(&w.Picture, []*Drain{d})
	if node := d.SeePods(&w.Picture); node != "" {
		d.SeeLivePods(&w.Picture, w.index.PodsOn(node))
	}
	switch {
	case d.Empty():
		return "empty"
	case len(NextEvictions([]*Drain{d}, 1)) > 0:
		return "evict"
	}
	return d.waitingFor
}

func TestWhatADrainDoesWithAPod(t *testing.T) {
	for name, c := range map[string]struct {
		kind string
		edit func(*kube.Pod, *world)
		want string
	}{
		"an ordinary one":     {"Deployment", nil, "evict"},
		"a DaemonSet's":       {kube.DaemonSet, nil, "empty"},
		"a static one":        {kube.Static, nil, "empty"},
		"a bare one":          {kube.Bare, nil, "it has no controller"},
		"a forced bare one":   {kube.Bare, func(_ *kube.Pod, w *world) { w.Pace.ForcePods = true }, "evict"},
		"a named bare one":    {kube.Bare, func(_ *kube.Pod, w *world) { w.Pace.ForcedPods = []string{"shop/web-0"} }, "evict"},
		"another bare one":    {kube.Bare, func(_ *kube.Pod, w *world) { w.Pace.ForcedPods = []string{"shop/web-1"} }, "it has no controller"},
		"a named Job":         {kube.Job, func(pod *kube.Pod, w *world) { pod.RunsOnce, w.Pace.ForcedPods = true, []string{"shop/web"} }, "evict"},
		"a running Job":       {kube.Job, func(pod *kube.Pod, _ *world) { pod.RunsOnce = true }, "it is a running Job"},
		"a finished Job":      {kube.Job, func(pod *kube.Pod, _ *world) { pod.RunsOnce, pod.Finished = true, true }, "empty"},
		"one that is leaving": {"Deployment", func(pod *kube.Pod, w *world) { pod.Terminating, pod.GraceEndsAt = true, w.Now.Add(time.Hour) }, "shop/web-0 to leave a0"},
		"a volume that stays": {kube.DaemonSet, func(_ *kube.Pod, w *world) { w.editNode("a0", func(node *kube.Node) { node.Volumes = 1 }) }, "1 volume to be detached"},
	} {
		w, d, _ := draining(c.kind, c.edit)
		if got := lookAtPods(w, d); !strings.Contains(got, c.want) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestADrainBelievesTheAPIOverTheCache(t *testing.T) {
	w, d, pod := draining("Deployment", nil)
	w.index.RemovePod(pod)
	if node := d.SeePods(&w.Picture); node != "a0" || d.Empty() {
		t.Fatalf("it asks about %q", node)
	}
	if d.SeeLivePods(&w.Picture, []kube.Pod{pod}); d.Empty() || len(d.due) != 1 {
		t.Error("it overlooks a pod that only the API lists")
	}
}

func TestARefusedEvictionIsTriedAgainLater(t *testing.T) {
	w, d, _ := draining("Deployment", nil)
	lookAtPods(w, d)
	d.due[0].Answered(kube.ErrBudget, w.Now)
	d.NoteEvictions(&w.Picture)
	if got := lookAtPods(w, d); !strings.Contains(got, "budget") || d.stuck(w.Now) {
		t.Errorf("at once: %s", got)
	}
	if w.pass(heldAfter); lookAtPods(w, d) != "evict" || !d.stuck(w.Now) {
		t.Error("a minute later it does not try again, or is not stuck")
	}
}

func TestAnEvictionWhoseReplyWasLostCountsOnce(t *testing.T) {
	w, d, pod := draining("Deployment", nil)
	lookAtPods(w, d)
	d.due[0].Answered(errors.New("timed out"), w.Now)
	d.NoteEvictions(&w.Picture)
	w.index.RemovePod(pod)
	for _, want := range []int{1, 0} {
		lookAtPods(w, d)
		if evicted, _ := d.NoteEvictions(&w.Picture); len(evicted) != want {
			t.Errorf("%d evictions, want %d", len(evicted), want)
		}
	}
}

func TestAJobIsWaitedForOnlySoLong(t *testing.T) {
	w, d, _ := draining(kube.Job, func(pod *kube.Pod, _ *world) { pod.RunsOnce = true })
	for _, outwaited := range []bool{false, true} {
		lookAtPods(w, d)
		if err := outwaitedJobs(&w.Picture, []*Drain{d}); (err != nil) != outwaited || d.OnTime(&w.Picture) == outwaited {
			t.Errorf("outwaited %v: %v", outwaited, err)
		}
		w.pass(w.Pace.WaitForJobs)
	}
}
