package bench

import (
	"os"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
)

const smallNodes = 3

// BenchmarkVersusKops rotates one small lab twice: by kOps' documented procedure, then with
// rotator. Both surge by one node, which is kOps' default and 20% of three, rounded up.
func BenchmarkVersusKops(b *testing.B) {
	labtest.Binary(b, "rotator") // built before the clock starts
	l := labtest.Start(b, labtest.Options{Masters: masters, Nodes: smallNodes, BootTime: bootTime, Kops: labtest.RealKops(b), NoEncryption: true, NoTokenFile: true})
	// kOps' procedure has the operator export a kubeconfig between the steps. This one always works.
	admin, err := os.ReadFile(l.Dir.AdminKubeconfig())
	if err != nil {
		b.Fatal(err)
	}
	if err := os.WriteFile(l.Dir.Kubeconfig(), admin, 0o600); err != nil {
		b.Fatal(err)
	}
	timed := func(program string, args ...string) time.Duration {
		began := time.Now()
		l.MustRun(program, args...)
		return time.Since(began)
	}

	var keys, masterRolls, nodeRolls time.Duration
	for _, verb := range []string{"create", "promote", "distrust"} {
		keys += timed("kops", verb, "keypair", "all") + timed("kops", "update", "cluster", "--yes", "--create-kube-config=false")
		// One command does these two in this order; apart, they can be timed.
		masterRolls += timed("kops", "rolling-update", "cluster", "--yes", "--api-server", l.APIServer(), "--instance-group-roles", "control-plane")
		nodeRolls += timed("kops", "rolling-update", "cluster", "--yes", "--api-server", l.APIServer(), "--instance-group-roles", "node")
	}
	if got, want := l.Report().Replaced, (report.Replaced{Masters: 3 * masters, Nodes: 3 * smallNodes}); got != want {
		b.Fatalf("kOps replaced %+v, want %+v", got, want)
	}
	theirs := keys + masterRolls + nodeRolls
	b.Logf("kOps: %v for keys and updates, %v for masters, %v for nodes", keys, masterRolls, nodeRolls)

	// kOps' procedure leaves pods with dead tokens, which rotator's preflight would not mind, but its traffic would.
	l.MustRun("kubectl", "delete", "pods", "--all", "--namespace", "samples")
	l.Reset()
	ours := timed("rotator", "rotate", "--yes")
	if got, want := l.Report().Replaced, (report.Replaced{Masters: 3 * masters, Nodes: 2 * smallNodes}); got != want {
		b.Fatalf("rotator replaced %+v, want %+v", got, want)
	}

	computed := keys + masterRolls + nodeRolls/smallNodes*largeNodes
	b.ReportMetric(theirs.Seconds(), "kops-s")
	b.ReportMetric(ours.Seconds(), "rotator-s")
	b.Logf("rotator: %v", ours)
	atLeast(b, theirs.Seconds()/ours.Seconds(), 1.5, "times-faster")
	b.ReportMetric(computed.Seconds(), "kops-100-nodes-computed-s")
	if largeRotation > 0 {
		atLeast(b, computed.Seconds()/largeRotation.Seconds(), 10, "times-faster-100-nodes-computed")
	}
}
