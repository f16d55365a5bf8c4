package reload

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/reload/policy"
)

// The change has version 10, and is seen at the same time as the edit.
func TestARideArrivesOnlyWithPodsThatHaveTheChange(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		editVersion   string
		made, started time.Duration // from when the change was seen
		unplaced      bool          // at that time
		startedLater  bool          // it had not started by then
		mounted       bool
		dated         bool // the change has a time by the API server's clock
		want          bool
	}{
		"a pod of a later edit":                {editVersion: "11", want: true},
		"an old pod that a later edit spared":  {editVersion: "11", made: -time.Minute, started: -time.Minute},
		"a young pod that a later edit spared": {editVersion: "11", made: -time.Second, started: -time.Second, dated: true},
		"a pod of an earlier edit":             {editVersion: "9"},
		"a pod of an edit that nobody saw":     {},
		"one that had no node yet":             {editVersion: "9", unplaced: true, started: never, want: true},
		"one that was pulling its image":       {editVersion: "9", startedLater: true, started: 5 * time.Second, want: true},
		"the same, with its volume set up":     {editVersion: "9", startedLater: true, started: 5 * time.Second, mounted: true},
		"one whose start was not yet reported": {editVersion: "9", startedLater: true, started: -time.Second},
	} {
		w := newWorld(t, pairs{policy.OnChange: "restart"})
		if spec := &w.deployment.Spec.Template.Spec; test.mounted {
			spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v"}}
			spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}}}
		}
		w.expect("nothing")
		w.set("db", "a=2")
		w.secrets["db"].ResourceVersion = "10"

		after := corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "pod", CreationTimestamp: metav1.NewTime(w.now.Add(test.made))}}
		after.Spec.NodeName = "node"
		if test.started != never {
			running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(w.now.Add(test.started))}
			after.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: running}}}
		}
		before := after
		if test.startedLater {
			before.Status = corev1.PodStatus{}
		}
		if test.unplaced {
			before.Spec.NodeName = ""
		}
		ride := w.assess().Ride(Edit{Version: test.editVersion, Seen: w.now}, w.now, []corev1.Pod{before})
		if test.dated {
			ride.writtenAt = w.now
		}
		if got := ride != nil && ride.Arrived([]corev1.Pod{after}); got != test.want {
			t.Errorf("%s: arrived is %v", name, got)
		}
	}
}
