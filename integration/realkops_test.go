package integration

import (
	"strings"
	"testing"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

func TestBothStrategiesWithARealKops(t *testing.T) {
	l := labtest.Start(t, labtest.Options{Nodes: 1, Kops: labtest.RealKops(t)})
	t.Logf("kOps %s", strings.TrimSpace(l.MustRun("kops", "version", "--short")))

	rotate := func(strategy string, replaced report.Replaced, flags ...string) report.Report {
		t.Helper()
		l.Reset()
		old, err := l.Store.Keyset(t.Context(), state.KubernetesCA)
		if err != nil {
			t.Fatal(err)
		}
		l.MustRun("rotator", append([]string{"rotate", "--yes", "--id", strategy, "--strategy", strategy}, flags...)...)
		l.MustRun("rotator", "verify")

		// kOps lists the trusted keys only.
		if keys := l.MustRun("kops", "get", "keypairs", state.KubernetesCA); strings.Contains(keys, old.SigningID()) || strings.Count(keys, state.KubernetesCA) != 1 {
			t.Errorf("after the %s rotation, want kOps to list one key, and not %s:\n%s", strategy, old.SigningID(), keys)
		}
		for want, args := range map[string][]string{
			"No changes need to be applied": {"update", "cluster", "--create-kube-config=false"},
			"No rolling-update required":    {"rolling-update", "cluster", "--api-server", l.APIServer()},
			"is ready":                      {"validate", "cluster", "--api-server", l.APIServer()},
		} {
			if got := l.MustRun("kops", args...); !strings.Contains(got, want) {
				t.Errorf("after the %s rotation, want %q from kops %s:\n%s", strategy, want, args[0], got)
			}
		}
		got := l.Report()
		if got.Replaced != replaced {
			t.Errorf("the %s rotation replaced %+v, want %+v", strategy, got.Replaced, replaced)
		}
		return got
	}

	if got := rotate("graceful", report.Replaced{Masters: 3, Nodes: 2}); got.AuthFailures != 0 {
		t.Errorf("%d auth failures in a graceful rotation", got.AuthFailures)
	}
	// The second master roll drops the old encryption key.
	rotate("emergency", report.Replaced{Masters: 2, Nodes: 1}, "--master-interval=1s", "--node-interval=1s")
}
