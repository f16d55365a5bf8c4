package model

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/exit"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

// cluster is a world under one test, which fails on any violation.
type cluster struct {
	*world
	t       *testing.T
	options rotation.Options
	goal    goal
	runs    []result
}

// smallCluster has three masters, four nodes and one pod of each kind that rotator restarts.
func smallCluster() shape {
	return shape{
		masters: 3, discovery: true, encryption: true, tokenFile: true, pace: brisk,
		groups: []groupShape{{name: "nodes", size: 4}},
		workloads: []workloadShape{
			{Workload: workloadOf(kube.DaemonSet, "kube-system", "cni"), readsCA: true, token: true, hostNetwork: true},
			{Workload: workloadOf(deployment, "shop", "web"), replicas: 3, minAvailable: 2, readsCA: true, token: true},
			{Workload: workloadOf(statefulSet, "shop", "db"), replicas: 2, secret: "db-token"},
		},
	}
}

// simulate runs a test on a cluster that is about to be rotated with these options.
func simulate(t *testing.T, s shape, options rotation.Options, test func(c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{world: s.build(), t: t, options: options}
		defer c.close()
		defer func() {
			if t.Failed() && *verbose {
				t.Log(c.story(c.runs...))
			}
		}()
		c.options.ID = rotationID
		c.goal = c.begin(options)
		test(c)
		c.wantNoViolation()
	})
}

func (c *cluster) rotate(tamper ...func(*invocation)) result { return c.runWith(c.options, tamper...) }

func (c *cluster) runWith(options rotation.Options, tamper ...func(*invocation)) result {
	r := c.run(options, tamper...)
	c.with(func() { c.runs = append(c.runs, r) })
	return r
}

func (c *cluster) rotateUntil(phase phases.Name) {
	c.t.Helper()
	options := c.options
	options.Until = string(phase)
	c.wantDone(c.runWith(options))
}

func (c *cluster) wantNoViolation() {
	c.t.Helper()
	var violations []string
	c.with(func() { violations = c.violations })
	if len(violations) > 0 {
		c.t.Fatalf("violations:\n%s", strings.Join(violations, "\n"))
	}
}

func (c *cluster) wantDone(r result) {
	c.t.Helper()
	if r.err != nil {
		c.t.Fatalf("the run stopped: %v\nhint: %s", r.err, exit.HintOf(r.err))
	}
}

// wantStop checks that a run stopped in bounded time, named the cause, said what to do and let go of Karpenter.
func (c *cluster) wantStop(r result, code exit.Code, cause ...string) {
	c.t.Helper()
	if exit.CodeOf(r.err) != code || exit.HintOf(r.err) == "" || r.took > time.Hour {
		c.t.Fatalf("after %v the run ended with code %d, want %d with a hint: %v", r.took, exit.CodeOf(r.err), code, r.err)
	}
	for _, words := range cause {
		if !strings.Contains(r.err.Error()+" "+exit.HintOf(r.err), words) {
			c.t.Fatalf("the error does not mention %q: %v\nhint: %s", words, r.err, exit.HintOf(r.err))
		}
	}
	c.wantNoViolation()
}

func (c *cluster) wantSaid(r result, words string) {
	c.t.Helper()
	if !strings.Contains(r.said(), words) {
		c.t.Fatalf("the output does not mention %q:\n%s", words, r.said())
	}
}

// finish runs the rotation to its end and judges what it made of the world.
func (c *cluster) finish(tamper ...func(*invocation)) result {
	c.t.Helper()
	r := c.rotate(tamper...)
	c.wantFinished(r)
	return r
}

func (c *cluster) wantFinished(r result) {
	c.t.Helper()
	c.wantDone(r)
	if want := c.goal.state(); r.status.State != want {
		c.t.Fatalf("the rotation is %s, want %s", r.status.State, want)
	}
	c.settle()
	c.with(func() { c.judgeOutcome(c.goal) })
	c.wantNoViolation()
}

func (g goal) state() report.State {
	if g.rolledBack {
		return report.RolledBack
	}
	return report.Finished
}

// onWrite calls do once, with the world locked, after the nth write whose description starts like this.
func (c *cluster) onWrite(prefix string, nth int, do func()) {
	seen := 0
	c.watch(func(write call) {
		if strings.HasPrefix(write.String(), prefix) {
			if seen++; seen == nth {
				do()
			}
		}
	})
	c.t.Cleanup(func() {
		if seen < nth {
			c.t.Errorf("there were only %d writes like %q, so the test did not happen", seen, prefix)
		}
	})
}

// watch calls see, with the world locked, after every write.
func (w *world) watch(see func(call)) {
	w.with(func() {
		earlier := w.observe
		w.observe = func(write call, after bool) {
			if earlier != nil {
				earlier(write, after)
			}
			if after {
				see(write)
			}
		}
	})
}

func (w *world) writes(prefix string) (found []entry) {
	w.with(func() {
		for _, e := range w.history {
			if strings.HasPrefix(e.String(), prefix) {
				found = append(found, e)
			}
		}
	})
	return found
}
