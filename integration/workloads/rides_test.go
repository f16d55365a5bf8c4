package workloads

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (s *space) setImage(name, image string) {
	s.t.Helper()
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": %q}]`, image)
	must(s.t, s.api.Patch(s.t.Context(), &appsv1.Deployment{ObjectMeta: s.meta(name)}, client.RawPatch("application/json-patch+json", patch)))
}

// The debounce is longer than any pause of this test between two writes that belong together.
var releases = pairs{"rotator/on-change": "restart", "rotator/debounce": "1400ms"}

func oneReleaseOneRollout(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Replicas: 2, Annotations: releases, Container: "envFrom: [{secretRef: {name: db}}]"})
	old := s.awaitPods("api", 2)
	s.set("db", "a", "2")
	s.setImage("api", "localhost/app:2")
	s.awaitEvent("api", "Delivered", "own rollout")
	s.expectRollouts("api:1")
	expect(s.t, "old pods", 0, s.survivors(old))

	// Pods that started before the change need their own rollout.
	old = s.awaitPods("api", 2)
	s.setImage("api", "localhost/app:3")
	eventually(s.t, "old pods", 0, func() int { return s.survivors(old) })
	old = s.awaitPods("api", 2)
	s.set("db", "a", "3")
	s.expectRollouts("api:3")
	eventually(s.t, "old pods", 0, func() int { return s.survivors(old) })
}

// A release whose pods never start is undone, and the pods that it spared still get the change.
func releaseUndone(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Replicas: 1, Annotations: releases, Container: envKey("db", "a")})
	old := s.awaitPods("api", 1)
	s.settle()
	s.set("db", "a", "2")
	s.patch(&appsv1.Deployment{ObjectMeta: s.meta("api")}, `{"spec": {"template": {"spec": {"schedulerName": "nobody"}}}}`)
	s.settle()
	s.expectRollouts("api:1")
	s.kubectl("", "rollout", "undo", "deployment/api")
	s.expectRollouts("api:3")
	eventually(s.t, "old pods", 0, func() int { return s.survivors(old) })
}

func imageBeforeItsConfig(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Replicas: 1, Annotations: releases, Container: envKey("db", "a"), Pod: byHand})
	s.setImage("api", "localhost/app:2")
	s.set("db", "a", "2")
	s.settle()
	eventually(s.t, "pods", 1, func() int { s.makeReady("api", nil); return len(s.pods("api")) })
	s.makeReady("api", nil)
	s.awaitEvent("api", "Delivered", "own rollout")
	s.expectRollouts("api:1")
}
