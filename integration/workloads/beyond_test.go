package workloads

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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

func mistypedNames(s *space) {
	s.secret("db", pairs{"password": "1"})
	s.deploy(app{Name: "api", Annotations: pairs{"rotator/watch": "secret/db/pasword", "rotator/ignore": "secret/bd"}, Container: envKey("db", "password")})
	s.awaitEvent("api", "BadAnnotation", `rotator/watch: secret/db has no key "pasword"`)
	s.awaitEvent("api", "BadAnnotation", "rotator/ignore: secret/bd is not found")
}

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
	for _, name := range names {
		if strings.Contains(s.record(name), `"canary"`) {
			s.patch(&appsv1.Deployment{ObjectMeta: s.meta(name)}, `{"spec": {"replicas": 0}}`)
			eventually(s.t, "delivering", false, func() bool { return s.delivering(name) })
		}
	}
	expectHeld("rotator_canary_held", 7) // a canary that is scaled to nothing has proved nothing
	commands := regexp.MustCompile(`kubectl (annotate [^"]*)`).FindAllStringSubmatch(controller.log(), -1)
	s.kubectl("", strings.Fields(commands[len(commands)-1][1])...)
	eventually(s.t, "rollouts", 10, total)
	eventually(s.t, "held", "0", func() string { return controller.metric("rotator_canary_held") })
}

func fromWave(s *space) {
	shared, private := s.newSpace(s.t, s.name+"-shared", nil), s.newSpace(s.t, s.name+"-private", nil)
	shared.secret("ca", pairs{"a": "1"})
	private.secret("ca", pairs{"a": "1"})
	apps := []app{
		{Name: "allowed", Annotations: pairs{wUpdate: "true", wSecret: shared.name + "/ca"}, OnTemplate: pairs{"wave.pusher.com/config-hash": "abc"}},
		{Name: "refused", Annotations: pairs{wUpdate: "true", wSecret: private.name + "/ca"}},
		{Name: "waiting", Replicas: 1, Annotations: pairs{wUpdate: "true", "wave.pusher.com/scheduling-disabled": "default-scheduler"},
			Container: envKey("late", "a"), Pod: "schedulerName: wave.pusher.com/invalid"},
	}
	s.installHere("wave=true", "scope.crossNamespaceSources={"+shared.name+"}").start()
	s.deploy(apps...)
	s.awaitEvent("refused", "NoEffect", "--cross-namespace-sources")
	s.expectRollouts("")
	shared.set("ca", "a", "2")
	private.set("ca", "a", "2")
	s.secret("late", pairs{"a": "1"})
	s.expectRollouts("allowed:1 waiting:1")
	s.awaitPods("waiting", 1)
}

// inbox is a server that refuses its first request, and keeps the bodies of the others.
type inbox struct {
	url    string
	mutex  sync.Mutex
	bodies []string
	asked  bool
}

func (s *space) newInbox() *inbox {
	box := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		box.mutex.Lock()
		defer box.mutex.Unlock()
		if box.asked {
			box.bodies = append(box.bodies, string(body))
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		box.asked = true
	}))
	s.t.Cleanup(server.Close)
	box.url = server.URL + "/" + secretMark + "token"
	return box
}

func (b *inbox) all() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return strings.Join(b.bodies, "\n")
}

func postsInsteadOfRestarting(s *space) {
	box := s.newInbox()
	s.secret("db", pairs{"a": "1"})
	s.create(app{Name: "api", Annotations: reloaderAuto, Container: envKey("db", "a")}.manifest())
	s.installHere().start("--webhook-url=" + box.url)
	s.awaitEvent("api", "NoEffect", "--webhook-url")
	s.patch(&corev1.Secret{ObjectMeta: s.meta("db")}, `{"metadata": {"annotations": {%q: "true"}}}`, rMatch)
	s.secret("new", pairs{"a": "1"})
	s.set("db", "a", "2")
	eventually(s.t, "posts", fmt.Sprintf(`{"kind":"secret","name":"db","namespace":%q,"webhook":"update successful"}`, s.name), box.all)
	expect(s.t, "rollouts and records", "", s.rollouts()+s.record("api"))
}

func alertsAndAQuietLog(s *space) {
	box := s.newInbox()
	release := s.installHere("logLevel=warning")
	controller := startProcess(s.t, []string{"KUBECONFIG=" + release.kubeconfig, "ALERT_ON_RELOAD=true", "ALERT_SINK=slack", "ALERT_WEBHOOK_URL=" + box.url},
		s.rotator, append(release.deployment.Spec.Template.Spec.Containers[0].Args, "--health-address=0", "--metrics-address=0")...)
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Annotations: pairs{rAuto: "true", rMatch: "true"}, Container: envKey("db", "a")})
	s.set("db", "a", "2")
	eventually(s.t, "alerts", fmt.Sprintf(`{"text":"Deployment %s/api: Restarting: secret/db/a changed"}`, s.name), box.all)
	for text, want := range map[string]bool{"level=WARN": true, "cannot post": true, "level=INFO": false, secretMark: false} {
		expect(s.t, "the log has "+text, want, strings.Contains(controller.log(), text))
	}
}
