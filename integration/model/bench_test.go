package model

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"rotator/internal/kube"
)

const (
	podsPerNode = 30
	surgeShare  = 0.2 // the default
)

// lifelike is about what EC2 and Kubernetes take.
var lifelike = pace{
	masterBoot: 3 * time.Minute, nodeBoot: 2 * time.Minute, launch: 5 * time.Second, update: 30 * time.Second,
	podStart: 10 * time.Second, podStop: 20 * time.Second, nodeGrace: 40 * time.Second, nodeCleanup: time.Minute,
	election: 15 * time.Second, publish: time.Second, targetHealth: 20 * time.Second, targetDrain: 30 * time.Second,
	stsRefresh: time.Minute, readLag: 2 * time.Second, latency: 10 * time.Millisecond,
}

// largeCluster has 3 masters, 10 node groups, a DaemonSet, and Deployments of 10 pods whose budgets let 3 go at once.
func largeCluster(nodes int) shape {
	s := shape{masters: 3, eventsEtcd: true, encryption: true, discovery: true, podsOnNode: podsPerNode * 4 / 3, pace: lifelike}
	for i := range 10 {
		s.groups = append(s.groups, groupShape{name: fmt.Sprint("nodes-", i), size: nodes / 10, zones: zones})
	}
	s.workloads = []workloadShape{{Workload: workloadOf(kube.DaemonSet, "kube-system", "cni"), readsCA: true, token: true, hostNetwork: true}}
	for i := range nodes * (podsPerNode - 1) / 10 {
		s.workloads = append(s.workloads, workloadShape{
			Workload: workloadOf(deployment, "shop", fmt.Sprint("app-", i)), replicas: 10, minAvailable: 7, readsCA: true, token: true,
		})
	}
	return s
}

// limit is the time that the machines alone need: master boots in series, then
// the canary's boot and the nodes' boots and drains divided by the surge, and the updates.
func (p pace) limit() time.Duration {
	masterBoot, nodeBoot := p.launch+p.masterBoot+p.targetHealth, p.launch+p.nodeBoot
	nodeRoll := nodeBoot + time.Duration(float64(nodeBoot+p.podStop)/surgeShare)
	return 3*3*masterBoot + nodeRoll + 4*p.update
}

type figures struct {
	took, cpu time.Duration
	calls     int
	evictions float64 // of a pod
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure rotates everything gracefully, at the default pace. Its CPU time includes the simulation's.
func measure(b *testing.B, nodes int) (f figures) {
	test := func(t *testing.T) {
		simulate(t, largeCluster(nodes), graceful, func(c *cluster) {
			c.with(func() { c.rules.large = true })
			runtime.GC()
			began := cpuTime()
			r := c.rotate()
			f = figures{took: r.took, cpu: cpuTime() - began, evictions: c.meanEvictions()}
			for _, count := range r.calls {
				f.calls += count
			}
			c.wantFinished(r)
			b.Logf("%d nodes: %v simulated, %v of CPU, calls %v", nodes, f.took.Round(time.Second), f.cpu.Round(time.Millisecond), r.calls)
		})
	}
	// Only a test can have virtual time.
	always := func(string, string) (bool, error) { return true, nil }
	if !testing.RunTests(always, []testing.InternalTest{{Name: b.Name(), F: test}}) {
		b.FailNow()
	}
	return f
}

func against(b *testing.B, value, target float64, unit string) {
	if b.ReportMetric(value, unit); value > target {
		b.Errorf("%.3f %s misses the target of %v", value, unit, target)
	}
}

func BenchmarkFiveThousandNodes(b *testing.B) {
	for b.Loop() {
		fifth, f := measure(b, 1000), measure(b, 5000)
		against(b, float64(f.cpu)/float64(fifth.cpu), 6, "x-cpu")
		b.ReportMetric(f.took.Minutes(), "simulated-min")
		against(b, float64(f.took)/float64(lifelike.limit()), 1.2, "x-limit")
		against(b, f.evictions, 1.05, "evictions/pod")
	}
}

func BenchmarkTenTimesTheNodesAndPods(b *testing.B) {
	for b.Loop() {
		small, large := measure(b, 100), measure(b, 1000)
		against(b, float64(large.cpu)/float64(small.cpu), 12, "x-cpu")
		against(b, float64(large.calls)/float64(small.calls), 12, "x-calls")
	}
}
