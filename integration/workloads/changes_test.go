package workloads

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fortyUsers makes the Secret "shared", and returns Deployments that each use one key of it.
func fortyUsers(s *space, annotations pairs, keyOf func(i int) string) []app {
	values := pairs{}
	apps := make([]app, 40)
	for i := range apps {
		values[keyOf(i)] = "1"
		apps[i] = app{Name: fmt.Sprint("app-", i), Replicas: 1, Annotations: annotations, Container: envKey("shared", keyOf(i))}
	}
	s.secret("shared", values)
	return apps
}

func ownKey(i int) string { return fmt.Sprint("key-", i) }

func oneKeyOfForty(s *space) {
	s.deploy(fortyUsers(s, restarts, ownKey)...)
	old := s.awaitPods("app-7", 1)
	s.set("shared", "key-7", "2")
	s.expectRollouts("app-7:1")
	s.awaitEvent("app-7", "Delivered", "secret/shared/key-7")
	expect(s.t, "old pods", 0, s.survivors(old))

	var replicaSets appsv1.ReplicaSetList
	must(s.t, s.api.List(s.t.Context(), &replicaSets, client.InNamespace(s.name)))
	ofCanary := func(set appsv1.ReplicaSet) bool { return set.Labels["app"] == "canary" }
	expect(s.t, "ReplicaSets", 41, len(slices.DeleteFunc(replicaSets.Items, ofCanary)))
	expect(s.t, "a value in the record", false, strings.Contains(s.record("app-7"), secretMark))
}

func everyUse(s *space) {
	const mount, volume = "volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, secret: {secretName: db}}]"
	const items = "items: [{key: a, path: file}]"
	s.secret("db", pairs{"a": "1", "b": "1"})
	s.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {a: '1'}}")
	var apps []app
	for name, spec := range map[string]struct{ container, pod string }{
		"env":       {envKey("db", "a"), ""},
		"envfrom":   {"envFrom: [{secretRef: {name: db}}]", ""},
		"volume":    {mount, volume},
		"items":     {mount, "volumes: [{name: v, secret: {secretName: db, " + items + "}}]"},
		"projected": {mount, "volumes: [{name: v, projected: {sources: [{secret: {name: db, " + items + "}}]}}]"},
		"subpath":   {"volumeMounts: [{name: v, mountPath: /v, subPath: a}]", volume},
		"init":      {"", "initContainers: [{name: init, image: x, " + envKey("db", "a") + "}]"},
		"pull":      {"", "imagePullSecrets: [{name: db}]"},
		"optional":  {"env: [{name: V, valueFrom: {secretKeyRef: {name: db, key: c, optional: true}}}]", ""},
		"configmap": {"envFrom: [{configMapRef: {name: db}}]", ""},
	} {
		apps = append(apps, app{Name: name, Annotations: restarts, Container: spec.container, Pod: spec.pod})
	}
	s.deploy(apps...)
	elsewhere := s.newSpace(s.t, s.name+"-elsewhere", pairs{"controller": "shared"})
	elsewhere.secret("db", pairs{"a": "9"})
	db := &corev1.Secret{ObjectMeta: s.meta("db")}

	s.patch(db, `{"metadata": {"labels": {"only": "metadata"}}}`)
	s.expectRollouts("")
	s.set("db", "b", "2")
	s.expectRollouts("envfrom:1 volume:1")
	s.set("db", "a", "2")
	s.expectRollouts("env:1 envfrom:2 init:1 items:1 projected:1 subpath:1 volume:2")
	s.patch(db, `{"stringData": {"c": ""}}`)
	s.expectRollouts("env:1 envfrom:3 init:1 items:1 optional:1 projected:1 subpath:1 volume:3")
	s.patch(db, `{"data": {"b": null}}`)
	s.patch(&corev1.ConfigMap{ObjectMeta: s.meta("db")}, `{"binaryData": {"new": "AA=="}}`)
	s.expectRollouts("configmap:1 env:1 envfrom:4 init:1 items:1 optional:1 projected:1 subpath:1 volume:4")
}

func quickEdits(s *space) {
	s.secret("db", pairs{"a": "0", "b": "0"})
	patient := pairs{"rotator/on-change": "restart", "rotator/debounce": "3s"}
	s.deploy(app{Name: "api", Annotations: patient, Container: envKey("db", "a")}, app{Name: "back", Annotations: patient, Container: envKey("db", "b")})
	s.set("db", "b", "oops")
	s.set("db", "b", "0")
	for i := range 5 {
		s.set("db", "a", fmt.Sprint(i+1))
		time.Sleep(200 * time.Millisecond)
	}
	eventually(s.t, "rollouts", "api:1", s.rollouts)
	s.settle() // with the next, this outlasts the debounce
	s.expectRollouts("api:1")
}

func missingKey(s *space) {
	s.deploy(app{Name: "early", Annotations: restarts, Container: envKey("db", "a")})
	s.secret("db", pairs{"a": "1", "b": "1"})
	s.deploy(app{Name: "api", Annotations: restarts, Container: envKey("db", "b") + ", envFrom: [{secretRef: {name: db}}]"})
	s.expectRollouts("")

	s.patch(&corev1.Secret{ObjectMeta: s.meta("db")}, `{"data": {"b": null}}`)
	s.awaitEvent("api", "Held", "without secret/db/b")
	s.expectRollouts("")
	s.set("db", "b", "2")
	s.expectRollouts("api:1")
}

func deletedAndBack(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "needs", Annotations: restarts, Container: envKey("db", "a")},
		app{Name: "wants", Annotations: restarts, Container: "envFrom: [{secretRef: {name: db, optional: true}}]"})
	for _, round := range []struct{ value, rollouts string }{{"1", ""}, {"2", "needs:1 wants:1"}} {
		s.delete(&corev1.Secret{ObjectMeta: s.meta("db")})
		time.Sleep(time.Second) // beyond the debounce
		s.secret("db", pairs{"a": round.value})
		s.expectRollouts(round.rollouts)
	}
	s.delete(&corev1.Secret{ObjectMeta: s.meta("db")})
	s.expectRollouts("needs:1 wants:2")
}

func helmReleasesAreNotSeen(s *space) {
	s.create("{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: release}, stringData: {a: '1'}}")
	s.deploy(app{Name: "api", Annotations: pairs{"rotator/watch": "secret/release"}})
	s.set("release", "a", "2")
	s.expectRollouts("")
	expect(s.t, "recorded as absent", true, strings.Contains(s.record("api"), `"secret/release":"absent"`))
}

func otherKinds(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Kind: "StatefulSet", Name: "store", Replicas: 2, Annotations: restarts, Container: envKey("db", "a")},
		app{Kind: "DaemonSet", Name: "agent", Annotations: restarts, Container: envKey("db", "a")})
	stores, agents := s.awaitPods("store", 2), s.awaitPods("agent", 2)
	s.set("db", "a", "2")
	s.awaitEvent("store", "Delivered", "secret/db/a")
	s.awaitEvent("agent", "Delivered", "secret/db/a")
	expect(s.t, "old pods", 0, s.survivors(stores)+s.survivors(agents))
	s.expectRollouts("agent:1 store:1")
}

func badAnnotation(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "action", Annotations: pairs{"rotator/on-change": "reboot"}, Container: envKey("db", "a")},
		app{Name: "rest", Container: envKey("db", "a"), Annotations: pairs{
			"rotator/on-change": "restart", "rotator/debounce": "soon", "rotator/ignore": "db", "rotator/wacth": "secret/x",
		}})
	s.awaitEvent("action", "BadAnnotation", `rotator/on-change: "reboot"`)
	for _, name := range []string{"rotator/debounce", "rotator/ignore", "rotator/wacth"} {
		s.awaitEvent("rest", "BadAnnotation", name)
	}
	s.set("db", "a", "2")
	s.expectRollouts("rest:1")
	s.patch(&appsv1.Deployment{ObjectMeta: s.meta("action")}, `{"metadata": {"annotations": {"rotator/on-change": "restart"}}}`)
	s.expectRollouts("action:1 rest:1")
}

func mistypedNames(s *space) {
	s.secret("db", pairs{"password": "1"})
	s.deploy(app{Name: "api", Annotations: pairs{"rotator/watch": "secret/db/pasword", "rotator/ignore": "secret/bd"}, Container: envKey("db", "password")})
	s.awaitEvent("api", "BadAnnotation", `rotator/watch: secret/db has no key "pasword"`)
	s.awaitEvent("api", "BadAnnotation", "rotator/ignore: secret/bd is not found")
}
