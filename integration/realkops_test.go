package integration

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

func TestWithARealKops(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 3, Nodes: 2, Kops: labtest.RealKops(t)})
	t.Logf("kOps %s", strings.TrimSpace(l.MustRun("kops", "version", "--short")))

	refuseWhatWasNeverRolled(t, l)

	got := rotateWithRealKops(t, l, "graceful", report.Replaced{Masters: 9, Nodes: 4}, "--node-rolls=2")
	if got.AuthFailures != 0 || got.Requests == 0 {
		t.Errorf("%d of %d requests were refused in a graceful rotation: %+v", got.AuthFailures, got.Requests, got.Failures)
	}
	// Dropping the old encryption key would take a second roll of the masters.
	rotateWithRealKops(t, l, "emergency", report.Replaced{Masters: 3, Nodes: 2}, "--except=encryption-key", "--master-interval=1s", "--node-interval=1s")
}

// refuseWhatWasNeverRolled ends by undoing its changes, which leaves the machines on older template versions that are as good.
func refuseWhatWasNeverRolled(t *testing.T, l *labtest.Lab) {
	intact := storeFiles(t, l)
	apply := func(files map[string][]byte) {
		for name, data := range files {
			if err := l.Store.Write(t.Context(), name, data); err != nil {
				t.Fatal(err)
			}
		}
		l.MustRun("kops", "update", "cluster", "--yes", "--create-kube-config=false")
	}
	const cluster, group = "config", "instancegroup/nodes-us-east-1a"
	apply(map[string][]byte{
		cluster: bytes.Replace(intact[cluster], []byte("  kubeAPIServer:\n"), []byte("  kubeAPIServer:\n    serviceAccountIssuer: https://issuer.example.com\n"), 1),
		group:   bytes.Replace(intact[group], []byte("t3.medium"), []byte("t3.large"), 1),
	})
	differences := []string{"to https://issuer.example.com, after which every pod's token is refused", "InstanceType from t3.medium to t3.large"}

	before := storeFiles(t, l)
	expectExit(t, l, exitRefused, "rotate --yes", append(differences, "--apply-pending-changes")...)
	for args, code := range map[string]int{"rotate -o json": exitRefused, "rotate -o json --apply-pending-changes": exitDone} {
		plan := expectExit(t, l, code, args).Stdout
		for _, want := range append(differences, "unrolled-changes") {
			if !strings.Contains(plan, want) {
				t.Errorf("rotator %s does not say %q:\n%s", args, want, plan)
			}
		}
	}
	if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) {
		t.Fatal("a refusal changed the store")
	}
	apply(map[string][]byte{cluster: intact[cluster], group: intact[group]})
}

func rotateWithRealKops(t *testing.T, l *labtest.Lab, strategy string, replaced report.Replaced, flags ...string) report.Report {
	t.Helper()
	l.Reset()
	old := must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t)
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
