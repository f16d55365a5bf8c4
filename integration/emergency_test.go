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
	l := labtest.Start(t, labtest.Options{Masters: 3, Nodes: 3})
	old, before := takeCredentials(t, l), keysetsByKops(t, l)
	old.expect(t, l, http.StatusOK)
	secrets := l.Kube.CoreV1().Secrets("default")
	kept := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}, StringData: map[string]string{"note": "from before"}}
	must(secrets.Create(t.Context(), kept, metav1.CreateOptions{}))(t)
	l.CrashControlPlane()

	expectExit(t, l, 3, "rotate --yes", "cannot reach the Kubernetes API", "--strategy emergency")
	expectExit(t, l, 0, "rotate --yes --strategy emergency --master-interval 4s --node-interval 6s")

	if got := must(secrets.Get(t.Context(), "kept", metav1.GetOptions{}))(t); string(got.Data["note"]) != "from before" {
		t.Error("a Secret from before the emergency came back changed")
	}
	old.expect(t, l, http.StatusUnauthorized)
	expectRotated(t, before, keysetsByKops(t, l))
	expectNoPendingChanges(t, l)
	// The second master roll drops the old encryption key.
	got := l.Report()
	if want := (labreport.Replaced{Masters: 6, Nodes: 3}); got.Replaced != want {
		t.Errorf("replaced %+v, want %+v", got.Replaced, want)
	}
	expectIntervals(t, got, labreport.Master, 4*time.Second)
	expectIntervals(t, got, labreport.Node, 6*time.Second)
	expectRecovered(t, l)
	expectExit(t, l, 3, "rollback --yes", "emergency")
}

func expectIntervals(t *testing.T, got labreport.Report, role string, least time.Duration) {
	t.Helper()
	var ends []time.Time
	for _, instance := range got.Instances {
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

// expectRecovered checks that every workload runs again, and that none of its calls is refused.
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
