package integration

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
)

func TestEmergencyWithTheAPIDown(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 3, Nodes: 3})
	old, before := takeCredentials(t, l), keysetsByKops(t, l)
	old.expect(t, l, http.StatusOK)
	secrets := l.Kube.CoreV1().Secrets("default")
	kept := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}, StringData: map[string]string{"note": "from before"}}
	must(secrets.Create(t.Context(), kept, metav1.CreateOptions{}))(t)
	l.CrashControlPlane()

	expectExit(t, l, exitRefused, "rotate --yes", "cannot reach the Kubernetes API", "--strategy emergency")
	expectExit(t, l, exitDone, "rotate --yes --strategy emergency --master-interval 4s --node-interval 6s")

	if got := must(secrets.Get(t.Context(), "kept", metav1.GetOptions{}))(t); string(got.Data["note"]) != "from before" {
		t.Error("a Secret from before the emergency came back changed")
	}
	old.expect(t, l, http.StatusUnauthorized)
	expectRotated(t, before, keysetsByKops(t, l))
	expectNoPendingChanges(t, l)
	// The second master roll drops the old encryption key.
	expectReplaced(t, l, labreport.Replaced{Masters: 6, Nodes: 3})
	expectIntervals(t, l, labreport.Master, 4*time.Second)
	expectIntervals(t, l, labreport.Node, 6*time.Second)
	expectRecovered(t, l)
	expectExit(t, l, exitRefused, "rollback --yes", "emergency")
}

// expectIntervals checks the time from each termination in a role to the next.
func expectIntervals(t *testing.T, l *labtest.Lab, role string, least time.Duration) {
	t.Helper()
	var ends []time.Time
	for _, instance := range l.Report().Instances {
		if instance.Role == role && !instance.Terminated.IsZero() {
			ends = append(ends, instance.Terminated)
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	for i := 1; i < len(ends); i++ {
		if gap := ends[i].Sub(ends[i-1]); gap < least {
			t.Errorf("two %ss were terminated %v apart, want at least %v", role, gap, least)
		}
	}
}

// expectRecovered checks that every Deployment runs again, and that no call is refused from then on.
func expectRecovered(t *testing.T, l *labtest.Lab) {
	t.Helper()
	l.Eventually(time.Minute, func() error {
		for _, deployment := range must(l.Kube.AppsV1().Deployments("samples").List(t.Context(), metav1.ListOptions{}))(t).Items {
			if deployment.Status.ReadyReplicas != *deployment.Spec.Replicas {
				return errors.New(deployment.Name + " is not ready")
			}
		}
		return nil
	})
	l.Reset()
	l.Eventually(time.Minute, func() error {
		if l.Report().Requests < 50 {
			return errors.New("there is too little traffic to judge")
		}
		return nil
	})
	if got := l.Report(); got.AuthFailures+got.TokenSecret401s != 0 {
		t.Errorf("clients are still refused: %+v", got.Failures)
	}
}
