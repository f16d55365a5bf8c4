package bench

import (
	"os"
	"slices"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
)

// smallNodes gives one of the three groups a second node, which shows what each further node costs kOps.
const smallNodes = 4

// BenchmarkVersusKops rotates one small lab twice: with rotator, then by kOps' documented
// procedure. Both surge by one node, which is kOps' default and 20% of four, rounded up.
func BenchmarkVersusKops(b *testing.B) {
	labtest.Binary(b, "rotator") // built before the clock starts
	l := labtest.Start(b, labtest.Options{Masters: masters, Nodes: smallNodes, BootTime: bootTime, Kops: labtest.RealKops(b), NoEncryption: true, NoTokenFile: true})

	began := time.Now()
	l.MustRun("rotator", "rotate", "--yes")
	ours := time.Since(began)
	expectReplaced(b, l, "rotator", 1)

	l.Reset()
	theirs, furtherNode := rotateWithKops(b, l)
	expectReplaced(b, l, "kOps", 3)

	computed := theirs + (largeNodes-smallNodes)*furtherNode
	b.ReportMetric(ours.Seconds(), "rotator-s")
	b.ReportMetric(theirs.Seconds(), "kops-s")
	b.ReportMetric(furtherNode.Seconds(), "kops-s/further-node")
	b.ReportMetric(computed.Seconds(), "kops-100-nodes-computed-s")
	atLeast(b, theirs.Seconds()/ours.Seconds(), 4.5, "times-faster")
	if largeRotation > 0 {
		atLeast(b, computed.Seconds()/largeRotation.Seconds(), 10, "times-faster-100-nodes-computed")
	}
}

func expectReplaced(b *testing.B, l *labtest.Lab, tool string, nodeRolls int) {
	got := l.Report()
	b.Logf("%s: %d of %d requests refused, %d unavailable", tool, got.AuthFailures, got.Requests, got.Unavailable)
	if want := (report.Replaced{Masters: 3 * masters, Nodes: nodeRolls * smallNodes}); got.Replaced != want {
		b.Fatalf("%s replaced %+v, want %+v", tool, got.Replaced, want)
	}
}

// rotateWithKops also returns what one more node in a group would add, over all three rolls.
func rotateWithKops(b *testing.B, l *labtest.Lab) (took, furtherNode time.Duration) {
	// The procedure has the operator export a kubeconfig between the steps. This one always works.
	admin, err := os.ReadFile(l.Dir.AdminKubeconfig())
	if err != nil {
		b.Fatal(err)
	}
	if err := os.WriteFile(l.Dir.Kubeconfig(), admin, 0o600); err != nil {
		b.Fatal(err)
	}
	for _, verb := range []string{"create", "promote", "distrust"} {
		began := time.Now()
		l.MustRun("kops", verb, "keypair", "all")
		l.MustRun("kops", "update", "cluster", "--yes", "--create-kube-config=false")
		l.MustRun("kops", "rolling-update", "cluster", "--yes", "--api-server", l.APIServer())
		took += time.Since(began)
		furtherNode += gapWithinAGroup(b, l.Report(), began)
	}
	return took, furtherNode
}

// gapWithinAGroup is the time between two terminations in the same node group.
func gapWithinAGroup(b *testing.B, got report.Report, since time.Time) time.Duration {
	ended := slices.DeleteFunc(got.Instances, func(instance report.Instance) bool {
		return instance.Role != report.Node || instance.Terminated.Before(since)
	})
	first := map[string]time.Time{}
	for _, instance := range ended {
		if other, second := first[instance.Group]; second {
			return instance.Terminated.Sub(other).Abs()
		}
		first[instance.Group] = instance.Terminated
	}
	b.Fatal("no group had two nodes replaced")
	return 0
}
