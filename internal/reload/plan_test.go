package reload

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

type pairs = map[string]string

// world is one Deployment that reads all of the Secret "db", with no API server.
type world struct {
	t          *testing.T
	deployment *appsv1.Deployment
	secrets    map[string]*digest.Object
	now        time.Time
	defaults   policy.Defaults
}

func newWorld(t *testing.T, annotations pairs) *world {
	w := &world{t: t, deployment: &appsv1.Deployment{}, secrets: map[string]*digest.Object{}, now: time.Unix(1e9, 0)}
	w.deployment.Annotations = annotations
	w.deployment.Spec.Template.Spec.Containers = []corev1.Container{{EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{}}}}}
	w.source().Name = "db"
	w.set("db", "a=1 b=1")
	return w
}

func (w *world) source() *corev1.SecretEnvSource {
	return w.deployment.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef
}

func (w *world) Get(ref consumers.Ref) *digest.Object { return w.secrets[ref.Name] }

func (w *world) Names(consumers.Kind) (names []string) {
	for name := range w.secrets {
		names = append(names, name)
	}
	return names
}

func (w *world) set(name, values string) {
	secret := &corev1.Secret{Data: map[string][]byte{}}
	secret.CreationTimestamp.Time = w.now
	for pair := range strings.FieldsSeq(values) {
		key, value, _ := strings.Cut(pair, "=")
		secret.Data[key] = []byte(value)
	}
	w.secrets[name] = digest.Of(secret)
}

func (w *world) assess() *Plan {
	wishes := policy.Parse(w.deployment.Annotations, nil, w.defaults)
	return Assess(Facts{Workload: workload.Of(w.deployment), Policy: wishes, Objects: w, Now: w.now})
}

// expect takes one step as the controller would, and sees that a second would write nothing.
func (w *world) expect(want string) {
	w.t.Helper()
	w.now = w.now.Add(time.Second)
	plan := w.assess()
	step, got := plan.Keep(), "nothing"
	switch {
	case plan.Stopped:
		got = "stopped"
	case len(plan.Changed) > 0:
		step = plan.Deliver(plan.Changed)
		got = fmt.Sprint(step.Action, IDs(plan.Changed))
	case plan.EditsTemplate(step):
		got = "repin"
	}
	if got != want {
		w.t.Fatalf("got %s, want %s", got, want)
	}
	for _, planned := range step.copies {
		w.secrets[planned.Name] = w.secrets[planned.Source.Name]
	}
	w.deployment.Spec.Template = *step.Template
	metav1.SetMetaDataAnnotation(&w.deployment.ObjectMeta, record.Annotation, step.Record.Encode())
	if again := w.assess(); again.Advances(again.Keep()) || len(again.Changed) > 0 && !again.Stopped {
		w.t.Fatalf("after %s, a second step has more to do", want)
	}
}

func TestEditingAnnotationsRestartsNothing(t *testing.T) {
	w := newWorld(t, pairs{policy.OnChange: "restart"})
	w.expect("nothing")
	w.deployment.Annotations[policy.Ignore] = "secret/db/b"
	w.expect("nothing")
	w.set("db", "a=1 b=2")
	w.expect("nothing")
	w.set("db", "a=2 b=2")
	w.expect("restart[secret/db!b]")
	delete(w.deployment.Annotations, policy.Ignore)
	w.expect("nothing")
}

func TestAnotherRolloutCountsAsADeliveryUnderNone(t *testing.T) {
	w := newWorld(t, pairs{policy.OnChange: "none"})
	w.expect("nothing")
	w.set("db", "a=2")
	w.expect("nothing")
	w.deployment.Spec.Template.Spec.Containers[0].Image = "new"
	w.expect("nothing")
	w.deployment.Annotations[policy.OnChange] = "restart"
	w.expect("nothing")
}

func TestObjectThatReloaderListsMayComeAndGo(t *testing.T) {
	w := newWorld(t, pairs{"secret.reloader.stakater.com/reload": "extra-.*"})
	w.expect("nothing")
	w.set("extra-1", "a=1")
	w.expect("nothing")
	delete(w.secrets, "extra-1")
	w.expect("nothing")
	w.set("extra-1", "a=2")
	w.expect("restart[secret/extra-1]")
}

func TestManifestAppliedNowAndThenIsNoFight(t *testing.T) {
	w := newWorld(t, pairs{policy.Snapshot: "*"})
	for range 2 * maxReverts {
		w.now = w.now.Add(time.Hour)
		w.source().Name = "db"
		w.expect("repin")
	}
	for _, want := range []string{"repin", "stopped", "stopped"} {
		w.source().Name = "db"
		w.expect(want)
	}
	w.now = w.now.Add(time.Hour)
	w.expect("stopped")
	w.set("db", "a=2")
	w.expect("restart[secret/db]")
}

func TestMistypedSnapshotAnnotationKeepsThePin(t *testing.T) {
	w := newWorld(t, pairs{policy.Snapshot: "secret/db"})
	w.expect("repin")
	w.deployment.Annotations[policy.Snapshot] = "secrets/db"
	w.expect("nothing")
}

func TestOptionalSourceIsUnpinnedWhileItIsAbsent(t *testing.T) {
	w := newWorld(t, pairs{policy.Snapshot: "*"})
	w.source().Optional = new(true)
	w.expect("repin")
	delete(w.secrets, "db")
	w.expect("restart[secret/db]")
	if name := w.source().Name; name != "db" {
		t.Errorf("the template names %s", name)
	}
	w.set("db", "a=2")
	w.expect("restart[secret/db]")
	if w.source().Name == "db" {
		t.Error("the source is back, and not pinned")
	}
}

func TestStarLeavesTokenSecretsToTheClusterRotation(t *testing.T) {
	w := newWorld(t, pairs{policy.Snapshot: "*"})
	w.secrets["db"] = digest.Of(&corev1.Secret{Type: corev1.SecretTypeServiceAccountToken})
	w.expect("nothing")
}

func TestItemOutsideASubPathIsNeededButNoTrigger(t *testing.T) {
	w := newWorld(t, pairs{policy.Snapshot: "*"})
	items := []corev1.KeyToPath{{Key: "a", Path: "a"}, {Key: "b", Path: "b"}}
	w.deployment.Spec.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "v", SubPath: "a"}}}},
		Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db", Items: items}}}},
	}
	first := w.assess().Keep().copies[0].Name
	w.set("db", "a=1 b=2")
	if w.assess().Keep().copies[0].Name == first {
		t.Error("the copy does not depend on b, so it lacks that key")
	}
	w.expect("repin")
	w.set("db", "a=1 b=3")
	w.expect("nothing")
	w.set("db", "a=2")
	if missing := fmt.Sprint(w.assess().Missing); missing != "[secret/db/b]" {
		t.Errorf("missing: %s", missing)
	}
}
