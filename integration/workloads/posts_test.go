package workloads

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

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

func slackAlertsTo(box *inbox) []string {
	return []string{"ALERT_ON_RELOAD=true", "ALERT_SINK=slack", "ALERT_WEBHOOK_URL=" + box.url}
}

func alertsAndAQuietLog(s *space) {
	box := s.newInbox()
	release := s.installHere("logLevel=warning")
	controller := startProcess(s.t, append(slackAlertsTo(box), "KUBECONFIG="+release.kubeconfig),
		s.rotator, append(release.deployment.Spec.Template.Spec.Containers[0].Args, "--health-address=0", "--metrics-address=0")...)
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "api", Annotations: pairs{rAuto: "true", rMatch: "true"}, Container: envKey("db", "a")})
	s.set("db", "a", "2")
	eventually(s.t, "alerts", fmt.Sprintf(`{"text":"Deployment %s/api: Restarting: secret/db/a changed"}`, s.name), box.all)
	for text, want := range map[string]bool{"level=WARN": true, "cannot post": true, "level=INFO": false, secretMark: false} {
		expect(s.t, "the log has "+text, want, strings.Contains(controller.log(), text))
	}
}
