package model

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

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

var (
	graceful  = rotation.Options{}
	twoRolls  = rotation.Options{NodeRolls: 2}
	emergency = rotation.Options{Strategy: phases.Emergency}
)

func only(names ...string) rotation.Options { return rotation.Options{Only: names} }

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

func bothStrategies(t *testing.T, s shape, test func(c *cluster)) {
	t.Run("graceful", func(t *testing.T) { simulate(t, s, graceful, test) })
	t.Run("emergency", func(t *testing.T) { simulate(t, s, emergency, test) })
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

// look runs a command that only reads, and checks that it does.
func look[T any](c *cluster, command func(context.Context, rotation.Edges) (T, error)) (answer T, err error) {
	c.t.Helper()
	p := c.newProcess()
	c.wantNoWrite(func() { answer, err = command(p.ctx, must(p.edges())) })
	c.with(func() {
		c.judgeText("the output", fmt.Sprint(p.text(), err, string(must(json.Marshal(answer)))))
		p.exit()
	})
	return answer, err
}

func (c *cluster) preview(options rotation.Options) report.Plan {
	c.t.Helper()
	plan, err := look(c, func(ctx context.Context, edges rotation.Edges) (report.Plan, error) {
		run, err := rotation.Prepare(ctx, edges, options)
		if err != nil {
			return report.Plan{}, err
		}
		return run.Preview(ctx)
	})
	if err != nil {
		c.t.Fatalf("the dry run failed: %v", err)
	}
	return plan
}

// finish runs the rotation to its end and judges what it made of the world.
func (c *cluster) finish(tamper ...func(*invocation)) result {
	c.t.Helper()
	r := c.rotate(tamper...)
	c.wantFinished(r)
	return r
}

// onWrite calls do once, with the world locked, after the nth write whose description starts like this.
func (c *cluster) onWrite(prefix string, nth int, do func()) {
	seen := 0
	c.watch(func(write call) {
		if strings.HasPrefix(write.String(), prefix) {
			seen++
			if seen == nth {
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

// writes lists the writes so far whose description starts like this.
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

func (w *world) workloadNamed(name string) *workload {
	for _, load := range w.workloads {
		if load.Name == name {
			return load
		}
	}
	return nil
}
