package workloads

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The peers' side of the behaviours that no row of the table can hold,
// since they take several namespaces or a server to post to.

// startPeer runs it where it reaches only the API server and these servers.
func (s *space) startPeer(program string, servers, env []string, flags ...string) {
	startIsolated(s.t, append(servers, s.lab.Admin.Host), append(env, "KUBECONFIG="+s.lab.Dir.AdminKubeconfig()), program, flags...)
}

// changeUntil repeats a change of these spaces' Secret, because a peer misses those from before it is ready.
func (s *space) changeUntil(what string, done func() bool, secret string, spaces ...*space) {
	s.t.Helper()
	var changed time.Time
	eventually(s.t, what, true, func() bool {
		if time.Since(changed) > time.Second {
			changed = time.Now()
			for _, each := range spaces {
				each.set(secret, "a", changed.String())
			}
		}
		return done()
	})
}

func (s *space) createFollowerOfDB() {
	s.secret("db", pairs{"a": "1"})
	s.create(app{Name: "api", Annotations: reloaderAuto, Container: envKey("db", "a")}.manifest())
}

func scopesWithReloader(s *space) {
	program := pathIn(s.t, reloaderVariable)
	in := pairs{"scope": "peer"}
	chosen, ignored := s.newSpace(s.t, s.name+"-chosen", in), s.newSpace(s.t, s.name+"-ignored", in)
	all := []*space{s, ignored, chosen}
	for _, each := range all {
		each.createFollowerOfDB()
	}
	s.startPeer(program, nil, nil, "--namespace-selector=scope=peer", "--namespaces-to-ignore="+ignored.name)
	// By the second rollout, it has seen a change in each of the others.
	s.changeUntil("the chosen namespace has rolled twice", func() bool { return chosen.rolloutsOf("api") >= 2 }, "db", all...)
	expect(s.t, "rollouts out of scope", "", s.rollouts()+ignored.rollouts())

	s.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"metadata": {"labels": {"scope": "peer"}}}`)
	s.changeUntil("a namespace that is labelled later has rolled", func() bool { return s.rolloutsOf("api") > 0 }, "db", s)
}

func postsWithReloader(s *space) {
	program, box := pathIn(s.t, reloaderVariable), s.newInbox()
	s.createFollowerOfDB()
	s.startPeer(program, []string{box.url}, nil, "--namespaces="+s.name, "--webhook-url="+box.url)
	s.changeUntil("it has posted", func() bool { return box.all() != "" }, "db", s)
	first, _, _ := strings.Cut(box.all(), "\n")
	expect(s.t, "the post", `{"webhook":"update successful"}`, first)
	expect(s.t, "rollouts", "", s.rollouts())
}

func alertsWithReloader(s *space) {
	program, box := pathIn(s.t, reloaderVariable), s.newInbox()
	s.createFollowerOfDB()
	s.startPeer(program, []string{box.url}, slackAlertsTo(box), "--namespaces="+s.name)
	s.changeUntil("it has rolled and alerted", func() bool { return s.rolloutsOf("api") > 0 && box.all() != "" }, "db", s)
	for _, part := range []string{`"text":`, s.name, "api", "db"} {
		expect(s.t, "the alert has "+part, true, strings.Contains(box.all(), part))
	}
}

func fromWaveWithWave(s *space) {
	program, shared := pathIn(s.t, waveVariable), s.newSpace(s.t, s.name+"-shared", nil)
	shared.secret("ca", pairs{"a": "1"})
	s.create(waitingForWave.manifest(), app{Name: "allowed", Annotations: pairs{wUpdate: "true", wSecret: shared.name + "/ca"}}.manifest())
	s.startPeer(program, nil, nil, "--namespaces="+s.name+","+shared.name)
	eventually(s.t, "its rollout at first sight", "allowed:1", s.rollouts)
	shared.set("ca", "a", "2")
	eventually(s.t, "rollouts", "allowed:2", s.rollouts)

	s.secret("late", pairs{"a": "1"})
	eventually(s.t, "the scheduler", corev1.DefaultSchedulerName, func() string {
		var waiting appsv1.Deployment
		must(s.t, s.api.Get(s.t.Context(), client.ObjectKey{Namespace: s.name, Name: waitingForWave.Name}, &waiting))
		return waiting.Spec.Template.Spec.SchedulerName
	})
	s.awaitPods("waiting", 1)
}
