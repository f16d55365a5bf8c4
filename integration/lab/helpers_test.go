package lab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

// patience is generous, since a wait ends as soon as its condition holds.
const patience = 2 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newest returns the running instance of a role that was launched last.
func newest(l *labtest.Lab, role string) report.Instance {
	for _, instance := range slices.Backward(l.Report().Instances) {
		if instance.Role == role && instance.Terminated.IsZero() {
			return instance
		}
	}
	return report.Instance{}
}

// replace terminates the newest instance of a role, and returns once its replacement has been launched.
func replace(t *testing.T, l *labtest.Lab, role string) {
	t.Helper()
	old := newest(l, role).ID
	_, err := l.AWS.EC2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{old}})
	must(t, err)
	l.Eventually(patience, func() error {
		if id := newest(l, role).ID; id == old || id == "" {
			return fmt.Errorf("%s has no replacement", old)
		}
		return nil
	})
}

func awaitReady(l *labtest.Lab, role string) {
	l.Eventually(patience, func() error {
		if instance := newest(l, role); instance.Ready.IsZero() {
			return fmt.Errorf("%s is not ready: %s", instance.ID, instance.Waiting)
		}
		return nil
	})
}

func awaitStuck(l *labtest.Lab, role, why string) {
	l.Eventually(patience, func() error {
		if instance := newest(l, role); !strings.Contains(instance.Waiting, why) {
			return fmt.Errorf("%+v does not wait with %q", instance, why)
		}
		return nil
	})
}

func awaitFailure(l *labtest.Lab, kind, who, why string) {
	l.Eventually(patience, func() error {
		failures := l.Report().Failures
		if !slices.ContainsFunc(failures, func(f report.Failure) bool {
			return f.Kind == kind && strings.HasPrefix(f.Who, who) && strings.Contains(f.Why, why)
		}) {
			return fmt.Errorf("no %s of %s with %q among %+v", kind, who, why, failures)
		}
		return nil
	})
}

// awaitTraffic returns once some more calls have been counted.
func awaitTraffic(l *labtest.Lab) {
	enough := l.Report().Requests + 20
	l.Eventually(patience, func() error {
		if got := l.Report().Requests; got < enough {
			return fmt.Errorf("%d requests, want %d", got, enough)
		}
		return nil
	})
}

func editKeyset(t *testing.T, l *labtest.Lab, name string, edit func(*state.Keyset)) {
	t.Helper()
	keyset, err := l.Store.Keyset(t.Context(), name)
	must(t, err)
	edit(&keyset)
	must(t, l.Store.WriteKeyset(t.Context(), keyset))
}

func stage(t *testing.T, l *labtest.Lab, name string) {
	t.Helper()
	editKeyset(t, l, name, func(k *state.Keyset) {
		_, err := k.AddKey()
		must(t, err)
	})
}

// promote and distrustOld take a keyset with its first key and one staged key.
func promote(k *state.Keyset) { k.Spec.PrimaryID = k.Spec.Keys[1].ID }

func distrustOld(k *state.Keyset) { k.Spec.Keys[0].DistrustTimestamp = new(time.Now()) }

// update runs `kops update cluster`, and returns what it printed.
func update(l *labtest.Lab, args ...string) string {
	return l.MustRun("kops", append([]string{"update", "cluster", "--create-kube-config=false"}, args...)...)
}
