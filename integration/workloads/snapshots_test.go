package workloads

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var pinsDB = pairs{"rotator/snapshot": "secret/db"}

// valueIn resolves the variable of envKey, as a kubelet would now.
func (s *space) valueIn(spec corev1.PodSpec) string {
	ref := spec.Containers[0].Env[0].ValueFrom.SecretKeyRef
	var secret corev1.Secret
	must(s.t, s.api.Get(s.t.Context(), client.ObjectKey{Namespace: s.name, Name: ref.Name}, &secret))
	return strings.TrimPrefix(string(secret.Data[ref.Key]), secretMark)
}

func (s *space) templateValue(name string) string {
	var deployment appsv1.Deployment
	must(s.t, s.api.Get(s.t.Context(), client.ObjectKey{Namespace: s.name, Name: name}, &deployment))
	return s.valueIn(deployment.Spec.Template.Spec)
}

func (s *space) copies() []corev1.Secret {
	var secrets corev1.SecretList
	must(s.t, s.api.List(s.t.Context(), &secrets, client.InNamespace(s.name), client.HasLabels{"rotator/copy"}))
	return secrets.Items
}

func (s *space) copiedValues() string {
	var values []string
	for _, secret := range s.copies() {
		values = append(values, strings.TrimPrefix(string(secret.Data["a"]), secretMark))
	}
	slices.Sort(values)
	return strings.Join(values, " ")
}

func snapshotOfABadValue(s *space) {
	s.secret("db", pairs{"a": "good", "unused": "1"})
	s.patch(&corev1.Secret{ObjectMeta: s.meta("db")}, `{"metadata": {"labels": {"owner": "someone"}}}`)
	s.deploy(app{Name: "api", Replicas: 2, Annotations: pinsDB, Container: envKey("db", "a"), Pod: byHand})
	pods := func() string {
		s.makeReady("api", func(pod corev1.Pod) bool { return s.valueIn(pod.Spec) != "bad" })
		var values []string
		for _, pod := range s.pods("api") {
			name := pod.Spec.Containers[0].Env[0].ValueFrom.SecretKeyRef.Name
			values = append(values, fmt.Sprintf("%s,pinned=%t,ready=%t", s.valueIn(pod.Spec), name != "db", isReady(pod)))
		}
		slices.Sort(values)
		return strings.Join(values, " ")
	}
	const good, bad = "good,pinned=true,ready=true good,pinned=true,ready=true", "bad,pinned=true,ready=false "
	eventually(s.t, "pods", good, pods)
	made := s.copies()[0]
	expect(s.t, "the copy", "1 key, immutable true, map[rotator/copy:true]", fmt.Sprintf("%d key, immutable %t, %v", len(made.Data), *made.Immutable, made.Labels))

	s.set("db", "a", "bad")
	eventually(s.t, "pods", bad+good, pods)
	old := slices.DeleteFunc(s.pods("api"), func(pod corev1.Pod) bool { return !isReady(pod) })
	s.delete(&old[0])
	eventually(s.t, "pods after one was deleted", bad+good, pods)
	expect(s.t, "old pods", 1, s.survivors(old))

	s.kubectl("", "rollout", "undo", "deployment/api")
	eventually(s.t, "pods after the undo", good, pods)
	s.set("db", "unused", "2")
	s.expectRollouts("api:3")

	s.set("db", "a", "good")
	s.expectRollouts("api:3")
	s.set("db", "a", "better")
	eventually(s.t, "pods", strings.ReplaceAll(good, "good", "better"), pods)
}

func snapshotUntilNextRollout(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Annotations: pairs{"rotator/snapshot": "*", "rotator/on-change": "none"}, Container: envKey("db", "a")})
	s.set("db", "a", "2")
	s.expectRollouts("api:1")
	expect(s.t, "the value", "1", s.templateValue("api"))

	s.kubectl("", "set", "image", "deployment/api", "main=localhost/app:2")
	s.expectRollouts("api:3")
	expect(s.t, "the value after a rollout", "2", s.templateValue("api"))

	s.kubectl("", "annotate", "deployment/api", "rotator/snapshot-", "rotator/on-change-")
	s.awaitEvent("api", "Unpinned", "")
	s.set("db", "a", "3")
	expect(s.t, "the value once unpinned", "3", s.templateValue("api"))
}

func snapshotsCollected(s *space) {
	afterSweeps := func(what, want string) {
		s.t.Helper()
		eventually(s.t, what, want, s.copiedValues)
		time.Sleep(3 * time.Second) // three sweeps
		expect(s.t, what+", later", want, s.copiedValues())
	}
	s.secret("db", pairs{"a": "1"})
	s.secret("other", pairs{"a": "x"})
	s.deploy(app{Name: "api", Annotations: pinsDB, Container: envKey("db", "a")},
		app{Kind: "StatefulSet", Name: "store", Annotations: pairs{"rotator/snapshot": "*"}, Container: envKey("other", "a")})
	s.settle()
	first := s.copies()[0].Name
	s.set("db", "a", "2")
	s.set("other", "a", "y")
	afterSweeps("copies that templates, a ReplicaSet and a ControllerRevision name", "1 2 x y")

	s.create(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {%s, containers: [{name: main, image: x, %s}]}}", byHand, envKey(first, "a")))
	for _, workload := range []client.Object{&appsv1.Deployment{ObjectMeta: s.meta("api")}, &appsv1.StatefulSet{ObjectMeta: s.meta("store")}} {
		s.patch(workload, `{"spec": {"revisionHistoryLimit": 0}}`)
	}
	afterSweeps("copies that templates and a pod name", "1 2 y")
	s.create(fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "@daily", suspend: true, `+
		`jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: x, %s}]}}}}}}`, envKey(first, "a")))
	s.delete(&corev1.Pod{ObjectMeta: s.meta("bare")})
	afterSweeps("copies that templates and a CronJob name", "1 2 y")
	s.delete(&batchv1.CronJob{ObjectMeta: s.meta("nightly")})
	eventually(s.t, "copies that templates name", "2 y", s.copiedValues)

	s.delete(&s.copies()[0])
	eventually(s.t, "copies after one in use was deleted", "2 y", s.copiedValues)
	s.expectRollouts("api:2 store:2")
}

func snapshotWithoutWebhook(s *space) {
	s.secret("db", pairs{"a": "1"})
	manifest := app{Name: "api", Annotations: pairs{"rotator/snapshot": "secret/db", "rotator/on-change": "none"}, Container: envKey("db", "a")}.manifest()
	for applied := range 3 {
		s.kubectl(manifest, "apply", "-f", "-")
		eventually(s.t, "rollouts", 2*applied+1, func() int { return s.rolloutsOf("api") })
		s.set("db", "a", "2")
		expect(s.t, "the value", "1", s.templateValue("api"))
	}
	s.kubectl(manifest, "apply", "-f", "-")
	s.awaitEvent("api", "Reverted", "webhook")
	s.expectRollouts("api:6")
}
