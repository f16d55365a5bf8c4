package workloads

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func canaryHoldsABadValue(s *space) {
	release := s.installHere("canary=true")
	controller := release.start("--leader-elect=false")
	s.secret("db", pairs{"a": "1"})
	names := []string{"a", "b", "c"}
	for _, name := range names {
		s.deploy(app{Name: name, Replicas: 1, Annotations: restarts, Container: envKey("db", "a"), Pod: byHand})
	}
	s.deploy(app{Name: "idle", Annotations: restarts, Container: envKey("db", "a")})
	allReady := func() {
		for _, name := range names {
			eventually(s.t, name+" is at rest", true, func() bool {
				s.makeReady(name, nil)
				var d appsv1.Deployment
				must(s.t, s.api.Get(s.t.Context(), client.ObjectKey{Namespace: s.name, Name: name}, &d))
				return !strings.Contains(d.Annotations["rotator/record"], "delivery") && d.Status.ObservedGeneration == d.Generation && d.Status.AvailableReplicas == 1
			})
		}
	}
	total := func() (sum int) {
		for _, name := range append(names, "idle") {
			sum += s.rolloutsOf(name)
		}
		return sum
	}
	expectHeld := func(metric string, rollouts int) {
		s.t.Helper()
		eventually(s.t, metric, "3", func() string { return controller.metric(metric) })
		s.settle()
		expect(s.t, "rollouts", rollouts, total())
	}
	allReady()

	s.set("db", "a", "bad")
	expectHeld("rotator_canary_waiting", 1)
	first := slices.IndexFunc(names, func(name string) bool { return s.rolloutsOf(name) == 1 })
	canary, other := names[first], names[(first+1)%len(names)]
	s.awaitEvent(other, "AwaitingCanary", canary)

	// Neither an undo nor a new leader lets the value through.
	s.kubectl("", "rollout", "undo", "deployment/"+canary)
	s.awaitEvent(other, "CanaryFailed", "rotator/release=")
	controller.kill()
	controller = release.start("--leader-elect=false")
	expectHeld("rotator_canary_held", 2)

	// The next value goes to the same canary, and then to all.
	s.set("db", "a", "good")
	expectHeld("rotator_canary_waiting", 3)
	expect(s.t, "the canary's rollouts", 3, s.rolloutsOf(canary))
	eventually(s.t, "rollouts", 6, func() int { s.makeReady(canary, nil); return total() })
	allReady()

	for _, name := range names {
		s.patch(&appsv1.Deployment{ObjectMeta: s.meta(name)}, `{"spec": {"progressDeadlineSeconds": 1}}`)
	}
	allReady()
	s.set("db", "a", "doubtful")
	expectHeld("rotator_canary_held", 7)
	commands := regexp.MustCompile(`kubectl (annotate [^"]*)`).FindAllStringSubmatch(controller.log(), -1)
	s.kubectl("", strings.Fields(commands[len(commands)-1][1])...)
	eventually(s.t, "rollouts", 10, total)
	eventually(s.t, "held", "0", func() string { return controller.metric("rotator_canary_held") })
}

// A canary that someone scales to nothing has proved nothing, and cannot try the next value.
func canaryScaledDown(s *space) {
	controller := s.installHere("canary=true").start()
	s.secret("db", pairs{"a": "1"})
	slower := pairs{"rotator/on-change": "restart", "rotator/debounce": "1s"}
	s.deploy(app{Name: "first", Replicas: 1, Annotations: restarts, Container: envKey("db", "a"), Pod: byHand},
		app{Name: "second", Annotations: slower, Container: envKey("db", "a")})
	eventually(s.t, "ready pods", "1", func() string {
		s.makeReady("first", nil)
		return s.field(appsv1.SchemeGroupVersion.WithKind("Deployment"), "first", "status", "availableReplicas")
	})
	s.settle()
	s.set("db", "a", "bad")
	s.awaitEvent("second", "AwaitingCanary", "first")
	s.patch(&appsv1.Deployment{ObjectMeta: s.meta("first")}, `{"spec": {"replicas": 0}}`)
	eventually(s.t, "held", "1", func() string { return controller.metric("rotator_canary_held") })
	s.expectRollouts("first:1")
	s.set("db", "a", "good")
	s.expectRollouts("first:2 second:1")
}
