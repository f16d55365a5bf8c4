package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
)

const (
	bootTime   = 20 * time.Second
	masters    = 3
	largeNodes = 100
	largeSurge = largeNodes / 5
)

// largeRotation is how long the default took in BenchmarkLargeRotation, for the comparisons in the same run.
var largeRotation time.Duration

func BenchmarkLargeRotation(b *testing.B) {
	labtest.Binary(b, "rotator") // built before the clock starts
	b.Run("one roll", func(b *testing.B) { largeRotation = rotateLarge(b, 1, 1.1, 1.05) })
	b.Run("two rolls", func(b *testing.B) {
		if took := rotateLarge(b, 2, 1.2, 2.2); largeRotation > 0 {
			atMost(b, largeRotation.Seconds()/took.Seconds(), 0.75, "one-roll/two-rolls")
		}
	})
}

func rotateLarge(b *testing.B, nodeRolls int, timesLimit, restartsOfAPod float64) time.Duration {
	l := labtest.Start(b, labtest.Options{Masters: masters, Nodes: largeNodes, BootTime: bootTime})
	kops := timeKops(b, l)
	pods := len(strings.Fields(l.MustRun("kubectl", "get", "pods", "--namespace", "samples", "--output", "name")))
	l.Reset()

	began := time.Now()
	run := l.Run("rotator", "rotate", "--yes", "--kops", kops.path, "--node-rolls", fmt.Sprint(nodeRolls))
	took := time.Since(began)

	got := l.Report()
	if run.ExitCode != 0 || got.AuthFailures != 0 || got.Replaced != (report.Replaced{Masters: 3 * masters, Nodes: nodeRolls * largeNodes}) {
		b.Fatalf("exit %d, replaced %+v, failures %+v\n%s", run.ExitCode, got.Replaced, got.Failures, run.Stderr)
	}
	// Drains count as instant, which makes the limit stricter.
	masterBoot, nodeBoot := meanBoot(got, report.Master), meanBoot(got, report.Node)
	limit := 3*masters*masterBoot + time.Duration(nodeRolls)*(nodeBoot+(largeNodes-1)*nodeBoot/largeSurge) + kops.spent()
	restarts := 0
	for name, workload := range got.Workloads {
		if strings.HasPrefix(name, "samples/") {
			restarts += workload.Evictions + workload.Deletions + workload.Lost
		}
	}
	b.ReportMetric(took.Seconds(), "s")
	b.ReportMetric(limit.Seconds(), "limit-s")
	b.Logf("%v against a limit of %v; %d pods went through %+v", took, limit, pods, got.Workloads)
	atMost(b, took.Seconds()/limit.Seconds(), timesLimit, "times-limit")
	b.ReportMetric(masterBoot.Seconds(), "master-boot-s")
	b.ReportMetric(nodeBoot.Seconds(), "node-boot-s")
	atMost(b, float64(restarts)/float64(pods), restartsOfAPod, "restarts/pod")
	b.ReportMetric(float64(got.Unavailable), "unavailable")
	return took
}

func meanBoot(got report.Report, role string) time.Duration {
	var total, count time.Duration
	for _, instance := range got.Instances {
		if instance.Role == role && instance.Launched.After(got.Since) && !instance.Ready.IsZero() {
			total, count = total+instance.Ready.Sub(instance.Launched), count+1
		}
	}
	return total / count
}

// timedKops is the lab's kops behind a script that notes when each call began and ended.
type timedKops struct {
	b         *testing.B
	path, log string
}

func timeKops(b *testing.B, l *labtest.Lab) timedKops {
	folder := b.TempDir()
	kops := timedKops{b, filepath.Join(folder, "kops"), filepath.Join(folder, "calls")}
	script := fmt.Sprintf("#!/bin/sh\nbegan=$(date +%%s%%N)\n%q \"$@\"\ncode=$?\necho $(($(date +%%s%%N) - began))ns >>%q\nexit $code\n", filepath.Join(l.Dir.Bin(), "kops"), kops.log)
	if err := os.WriteFile(kops.path, []byte(script), 0o700); err != nil {
		b.Fatal(err)
	}
	return kops
}

// spent is the time in all calls since it was last asked.
func (k timedKops) spent() (total time.Duration) {
	calls, err := os.ReadFile(k.log)
	if err != nil || os.Remove(k.log) != nil {
		k.b.Fatalf("kops was not called: %v", err)
	}
	for _, call := range strings.Fields(string(calls)) {
		took, err := time.ParseDuration(call)
		if err != nil {
			k.b.Fatal(err)
		}
		total += took
	}
	return total
}
