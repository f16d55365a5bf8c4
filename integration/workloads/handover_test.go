package workloads

import (
	"strings"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func killAndFailover(s *space) {
	s.secret("db", pairs{"a": "1", "b": "1"})
	apps := []app{{Name: "api", Annotations: restarts, Container: envKey("db", "a")}, {Name: "web", Annotations: restarts, Container: envKey("db", "b")}}
	s.create(apps[0].manifest(), apps[1].manifest())
	release := s.installHere("extraArgs={--lease-duration=6s}")
	leader := release.start()
	s.awaitRecords(apps...)
	s.expectRollouts("")

	// An upgrade stops the leader in good order.
	standby := release.start()
	records := s.record("api") + s.record("web")
	expect(s.t, "the standby leads", "0", standby.metric(`leader_election_master_status{name="rotator"}`))
	must(s.t, leader.command.Process.Signal(syscall.SIGTERM))
	must(s.t, leader.command.Wait())
	s.expectRollouts("")
	expect(s.t, "records after a failover", records, s.record("api")+s.record("web"))

	standby.kill()
	s.set("db", "a", "2")
	release.start()
	s.expectRollouts("api:1")

	// A record of a later version, and a lost key, each mean a new baseline.
	s.patch(&appsv1.Deployment{ObjectMeta: s.meta("api")},
		`{"metadata": {"annotations": {"rotator/record": "{\"version\":2,\"serial\":50,\"digests\":[]}"}}}`)
	eventually(s.t, "a new record", true, func() bool { return strings.Contains(s.record("api"), `"version":1,"serial":51`) })
	before := s.record("canary")
	eventually(s.t, "the canary is at rest", false, func() bool { before = s.record("canary"); return strings.Contains(before, "delivery") })
	s.delete(&corev1.Secret{ObjectMeta: s.meta("rotator-digest-key")})
	eventually(s.t, "a record with the new key", true, func() bool { return s.record("canary") != before })
	s.expectRollouts("api:1")
}

func takeOverFromReloader(s *space) {
	const r = "reloader.stakater.com"
	s.secret("db", pairs{"a": "1", "b": "1"})
	s.patch(&corev1.Secret{ObjectMeta: s.meta("db")}, `{"metadata": {"annotations": {%q: "true"}}}`, r+"/match")
	const stamped = "env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: a}}}, {name: STAKATER_DB_SECRET, value: abc}]"
	apps := []app{
		{Name: "auto", Annotations: pairs{r + "/auto": "true"}, Container: stamped},
		{Name: "search", Annotations: pairs{r + "/search": "true"}, Container: stamped},
		{Name: "pattern", Annotations: pairs{"secret." + r + "/reload": "x,d.*"}},
		{Name: "excluded", Annotations: pairs{r + "/auto": "true", "secrets.exclude." + r + "/reload": "db"}, Container: stamped},
	}
	for _, a := range append(apps, app{Name: "plain", Container: stamped}) {
		s.create(a.manifest())
	}
	s.installHere().start()
	s.awaitRecords(apps...)
	s.expectRollouts("")
	s.set("db", "b", "2")
	s.expectRollouts("pattern:1")
	s.set("db", "a", "2")
	s.expectRollouts("auto:1 pattern:2 search:1")
	expect(s.t, "Reloader's variable", "abc", s.kubectl("", "get", "deployment/auto", "-o=jsonpath={.spec.template.spec.containers[0].env[1].value}"))
	expect(s.t, "the record of a workload with no annotation", "", s.record("plain"))
}

func wholeObjectAndFewestRights(s *space) {
	s.secret("db", pairs{"a": "1", "b": "1"})
	release := s.installHere("wholeObject=true", "all=true", "features.evict=false", "features.notify=false", "features.snapshots=false")
	perKey := release.start("--leader-elect=false", "--whole-object=false")
	s.deploy(app{Name: "api", Replicas: 1, Container: envKey("db", "a")})
	s.set("db", "b", "2")
	s.expectRollouts("")
	perKey.kill()

	release.start()
	s.expectRollouts("")
	s.set("db", "b", "3")
	s.expectRollouts("api:1")
	s.awaitEvent("api", "Delivered", "secret/db")
}

func scopes(s *space) {
	ignored, later := s.newSpace(s.t, "scope-ignored", pairs{"scope": "in"}), s.newSpace(s.t, "scope-later", nil)
	s.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"metadata": {"labels": {"scope": "in"}}}`)
	s.install("scope.namespaceSelector=scope=in", "scope.ignoreNamespaces={scope-ignored}", "scope.workloadSelector=team=shop").start()
	chosen := app{Name: "chosen", Labels: pairs{"team": "shop"}, Annotations: restarts}
	ignored.create(chosen.manifest())
	later.create(chosen.manifest())
	s.create(app{Name: "other", Annotations: restarts}.manifest())
	s.deploy(chosen)
	s.settle()
	expect(s.t, "records out of scope", "", s.record("other")+ignored.record("chosen")+later.record("chosen"))

	s.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: later.name}}, `{"metadata": {"labels": {"scope": "in"}}}`)
	later.awaitRecords(chosen)
}

// waitingForWave is as Wave's webhook leaves a workload that lacks a required Secret.
var waitingForWave = app{
	Name: "waiting", Replicas: 1, Annotations: pairs{wUpdate: "true", "wave.pusher.com/scheduling-disabled": "default-scheduler"},
	Container: envKey("late", "a"), Pod: "schedulerName: wave.pusher.com/invalid",
}

func fromWave(s *space) {
	shared, private := s.newSpace(s.t, s.name+"-shared", nil), s.newSpace(s.t, s.name+"-private", nil)
	shared.secret("ca", pairs{"a": "1"})
	private.secret("ca", pairs{"a": "1"})
	apps := []app{
		{Name: "allowed", Annotations: pairs{wUpdate: "true", wSecret: shared.name + "/ca"}, OnTemplate: pairs{"wave.pusher.com/config-hash": "abc"}},
		{Name: "refused", Annotations: pairs{wUpdate: "true", wSecret: private.name + "/ca"}},
		waitingForWave,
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
