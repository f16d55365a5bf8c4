package workloads

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

const (
	mountDB  = "volumeMounts: [{name: db, mountPath: /db}]"
	volumeDB = "volumes: [{name: db, secret: {secretName: db}}]"
)

func evictWithinBudget(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: api}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: api}}}}")
	s.deploy(app{Name: "api", Replicas: 3, Annotations: pairs{"rotator/on-change": "evict"}, Container: envKey("db", "a"), Pod: byHand})
	eventually(s.t, "pods", 3, func() int { return len(s.pods("api")) })
	s.makeReady("api", nil)
	old := s.awaitPods("api", 3)

	s.set("db", "a", "2")
	s.awaitEvent("api", "Evicting", "secret/db/a")
	s.settle()
	expect(s.t, "old pods while the budget allows no eviction", 3, s.survivors(old))

	s.delete(&policyv1.PodDisruptionBudget{ObjectMeta: s.meta("api")})
	eventually(s.t, "old pods", 2, func() int { return s.survivors(old) })
	s.settle()
	expect(s.t, "old pods while a replacement is not ready", 2, s.survivors(old))
	eventually(s.t, "old pods", 0, func() int { s.makeReady("api", nil); return s.survivors(old) })
	eventually(s.t, "the delivery has ended", true, func() bool { s.makeReady("api", nil); return !s.delivering("api") })
	s.awaitEvent("api", "Delivered", "secret/db/a")
	s.expectRollouts("")
}

func notifyInPlace(s *space) {
	s.secret("db", pairs{"file": "1", "variable": "1"})
	s.deploy(app{
		Name: "api", Replicas: 2, Annotations: pairs{"rotator/on-change": "notify"},
		Container: envKey("db", "variable") + ", " + mountDB,
		Pod:       "volumes: [{name: db, secret: {secretName: db, items: [{key: file, path: file}]}}]",
	})
	old := s.awaitPods("api", 2)
	s.set("db", "file", "2")
	s.awaitEvent("api", "Notified", "secret/db/file")
	expect(s.t, "a pod was not nudged", false, slices.ContainsFunc(s.pods("api"), func(pod corev1.Pod) bool {
		return pod.Annotations["rotator/refreshed-for"] == ""
	}))
	s.expectRollouts("")
	expect(s.t, "old pods", 2, s.survivors(old))

	s.set("db", "variable", "2")
	s.expectRollouts("api:1")
}

func undoHolds(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Replicas: 1, Annotations: restarts, Container: envKey("db", "a"), Pod: byHand},
		app{Kind: "StatefulSet", Name: "store", Replicas: 1, Annotations: restarts, Container: envKey("db", "a"), Pod: byHand})
	s.settle()
	s.set("db", "a", "2")
	s.expectRollouts("api:1 store:1")
	s.kubectl("", "rollout", "undo", "deployment/api", "statefulset/store")
	s.expectRollouts("api:2 store:2")
	s.set("db", "a", "3")
	s.expectRollouts("api:3 store:3")
}

func revertedStamp(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Replicas: 1, Annotations: restarts, Container: envKey("db", "a"), Pod: byHand})
	eventually(s.t, "pods", 1, func() int { return len(s.pods("api")) })
	old, api := s.pods("api"), &appsv1.Deployment{ObjectMeta: s.meta("api")}
	s.makeReady("api", nil)
	s.set("db", "a", "2")
	for stamps := range 3 {
		eventually(s.t, "rollouts", 2*stamps+1, func() int { return s.rolloutsOf("api") })
		s.patch(api, `{"spec": {"template": {"metadata": {"annotations": null}}}}`)
	}
	s.awaitEvent("api", "Reverted", "rotator/on-change: evict")
	s.expectRollouts("api:6")
	expect(s.t, "old pods", 1, s.survivors(old))

	s.patch(api, `{"metadata": {"annotations": {"rotator/on-change": "evict"}}}`)
	eventually(s.t, "old pods", 0, func() int { return s.survivors(old) })
}

func capOnRollouts(s *space) {
	release := s.installHere("maxRollouts=2")
	first := release.start("--leader-elect=false")
	s.secret("db", pairs{"a": "1"})
	names := []string{"a", "b", "c", "d"}
	for _, name := range names {
		s.deploy(app{Name: name, Replicas: 1, Annotations: restarts, Container: envKey("db", "a"), Pod: byHand})
	}
	begun := func() []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.rolloutsOf(name) == 0 })
	}
	expectBegun := func(controller *process, count int, waiting string) {
		s.t.Helper()
		eventually(s.t, "waiting", waiting, func() string { return controller.metric("rotator_rollouts_waiting") })
		eventually(s.t, "rollouts", count, func() int { return len(begun()) })
		time.Sleep(time.Second) // the canary would wait for a place too
		expect(s.t, "rollouts in the end", count, len(begun()))
	}
	s.set("db", "a", "2")
	expectBegun(first, 2, "2")

	first.kill()
	second := release.start("--leader-elect=false")
	expectBegun(second, 2, "2")
	finished, stalled := begun()[0], begun()[1]
	eventually(s.t, "delivering", false, func() bool { s.makeReady(finished, nil); return s.delivering(finished) })
	expectBegun(second, 3, "1")

	s.patch(&appsv1.Deployment{ObjectMeta: s.meta(stalled)}, `{"spec": {"progressDeadlineSeconds": 1}}`)
	s.awaitEvent(stalled, "Stalled", "progress deadline")
	expectBegun(second, 4, "0")
	expect(s.t, "deliveries", "1", second.metric(`rotator_events_total{reason="Delivered",type="Normal"}`))
}
