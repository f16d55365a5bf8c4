package workloads

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/reload/record"
)

// proxy returns a kubeconfig, and its server, whose requests go to the API server unless intercept answers them.
func (s *space) proxy(config *rest.Config, intercept func(http.ResponseWriter, *http.Request) bool) (kubeconfig, server string) {
	target, err := url.Parse(config.Host)
	must(s.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(config)
	must(s.t, err)
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(listening.Close)
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	must(s.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"lab": {Server: listening.URL}},
		Contexts: map[string]*clientcmdapi.Context{"lab": {Cluster: "lab"}}, CurrentContext: "lab",
	}, path))
	return path, listening.URL
}

// refuser stands between a release and the API server, and refuses the requests that match, as a quota or a policy would.
type refuser struct {
	*space
	pattern  atomic.Pointer[regexp.Regexp] // of "METHOD PATH"
	spare    atomic.Int64                  // how many of them to let through first
	refusals atomic.Int64
}

func (r *release) refusable() *refuser {
	config, err := clientcmd.BuildConfigFromFlags("", r.kubeconfig)
	must(r.t, err)
	f := &refuser{space: r.space}
	f.allow()
	r.kubeconfig, _ = r.proxy(config, func(w http.ResponseWriter, request *http.Request) bool {
		refused := f.pattern.Load().MatchString(request.Method+" "+request.URL.Path) && f.spare.Add(-1) < 0
		if refused {
			http.Error(w, fmt.Sprint("refusal ", f.refusals.Add(1)), http.StatusForbidden)
		}
		return refused
	})
	return f
}

func (f *refuser) refuse(pattern string) { f.pattern.Store(regexp.MustCompile(pattern)) }
func (f *refuser) allow()                { f.refuse("^$") }

func (f *refuser) awaitRefusals() {
	f.t.Helper()
	before := f.refusals.Load()
	eventually(f.t, "it has tried twice more", true, func() bool { return f.refusals.Load() >= before+2 })
}

func refusedFirstRecord(s *space) {
	release := s.installHere()
	api := release.refusable()
	controller := release.start()
	for _, test := range []struct{ name, refused, rollouts string }{
		{"keyless", "POST .*/secrets$", "keyless:1"},
		{"unpatched", "PATCH .*/deployments/unpatched", "keyless:1 unpatched:1"},
	} {
		api.refuse(test.refused)
		s.secret(test.name, pairs{"a": "1"})
		s.create(app{Name: test.name, Annotations: restarts, Container: envKey(test.name, "a")}.manifest())
		api.awaitRefusals()
		s.set(test.name, "a", "2")
		api.awaitRefusals()
		s.awaitEvent(test.name, "Failed", "refusal")
		api.allow()
		s.expectRollouts(test.rollouts)
	}
	expect(s.t, "Events of failure", "2", controller.metric(`rotator_events_total{reason="Failed",type="Warning"}`))
}

func refusedDeliveries(s *space) {
	release := s.installHere("maxRollouts=1")
	api := release.refusable()
	release.start()
	s.secret("db", pairs{"first": "1", "second": "1", "evicted": "1", "pinned": "1"})
	s.secret("file", pairs{"a": "1"})
	s.deploy(app{Name: "first", Replicas: 1, Annotations: restarts, Container: envKey("db", "first"), Pod: byHand},
		app{Name: "second", Annotations: restarts, Container: envKey("db", "second")},
		app{Name: "pinned", Annotations: pairs{"rotator/snapshot": "*"}, Container: envKey("db", "pinned")},
		app{Name: "evicted", Replicas: 1, Annotations: pairs{"rotator/on-change": "evict"}, Container: envKey("db", "evicted")},
		app{Name: "told", Replicas: 1, Annotations: pairs{"rotator/on-change": "notify"}, Container: mountDB, Pod: "volumes: [{name: db, secret: {secretName: file}}]"})
	old := s.awaitPods("evicted", 1)
	s.awaitPods("told", 1)

	// The end of a delivery that cannot be recorded gives up its place all the same.
	s.set("db", "first", "2")
	eventually(s.t, "rollouts", "first:1 pinned:1", s.rollouts)
	api.refuse("PATCH .*/deployments/first")
	s.set("db", "second", "2")
	eventually(s.t, "rollouts", "first:1 pinned:1 second:1", func() string { s.makeReady("first", nil); return s.rollouts() })

	api.refuse("POST .*/(eviction|secrets)$|PATCH .*/pods/")
	s.set("file", "a", "2")
	s.set("db", "evicted", "2")
	s.set("db", "pinned", "2")
	s.awaitEvent("told", "Failed", "refusal")
	s.awaitEvent("evicted", "Evicting", "")
	api.awaitRefusals()
	expect(s.t, "old pods", 1, s.survivors(old))
	api.allow()
	s.awaitEvent("told", "Notified", "secret/file")
	s.awaitEvent("evicted", "Delivered", "secret/db/evicted")
	s.expectRollouts("first:1 pinned:2 second:1")
}

func (s *space) jobs() (names []string, items []batchv1.Job) {
	var jobs batchv1.JobList
	must(s.t, s.api.List(s.t.Context(), &jobs, client.InNamespace(s.name)))
	for _, job := range jobs.Items {
		names = append(names, job.Name)
	}
	return names, jobs.Items
}

func refusedJobs(s *space) {
	release := s.installHere("scope.workloadTypes={cronjobs,jobs}")
	api := release.refusable()
	controller := release.start("--leader-elect=false")
	s.secret("db", pairs{"job": "1", "cron": "1"})
	s.watch(batchv1.SchemeGroupVersion.WithResource("cronjobs"))
	s.create(app{Kind: "Job", Name: "migrate", Annotations: restarts, Container: envKey("db", "job")}.manifest())
	s.deploy(app{Kind: "CronJob", Name: "report", OnTemplate: reloaderAuto, Container: envKey("db", "cron")})
	old := s.awaitPods("migrate", 1)
	s.settle()
	names := func() []string { names, _ := s.jobs(); return names }

	// A Job is not deleted unless it can be made again.
	api.refuse("POST .*/jobs$")
	s.set("db", "job", "2")
	api.awaitRefusals()
	expect(s.t, "Jobs", "[migrate]", fmt.Sprint(names()))
	expect(s.t, "old pods", 1, s.survivors(old))

	// Nor is it lost if the controller dies between the deletion and the creation.
	api.spare.Store(1)
	eventually(s.t, "the Job is there", false, func() bool { return slices.Contains(names(), "migrate") })
	api.awaitRefusals()
	controller.kill()
	api.allow()
	release.start("--leader-elect=false")
	eventually(s.t, "Jobs", "[migrate]", func() string { return fmt.Sprint(names()) })
	eventually(s.t, "a new pod", true, func() bool {
		return slices.ContainsFunc(s.pods("migrate"), func(pod corev1.Pod) bool { return pod.UID != old[0].UID })
	})
	_, again := s.jobs()

	// A CronJob runs once, however often the end of that must be recorded.
	api.spare.Store(1)
	api.refuse("PATCH .*/cronjobs/")
	s.set("db", "cron", "2")
	api.awaitRefusals()
	api.allow()
	eventually(s.t, "delivering", false, func() bool { return s.delivering("report") })
	s.settle()
	_, jobs := s.jobs()
	expect(s.t, "Jobs in the end", 2, len(jobs))
	expect(s.t, "the Job that ran again", again[0].UID, jobs[0].UID)
}

func refusedJobDeletion(s *space) {
	release := s.installHere("scope.workloadTypes={jobs}")
	api := release.refusable()
	release.start("--leader-elect=false", "--debounce=0s")
	s.secret("db", pairs{"a": "1"})
	s.watch(batchv1.SchemeGroupVersion.WithResource("jobs"))
	s.deploy(app{Kind: "Job", Name: "migrate", Annotations: restarts, Container: envKey("db", "a")})

	api.refuse("DELETE .*/jobs/")
	for _, value := range []string{"2", "3", "4"} {
		s.set("db", "a", value)
		api.awaitRefusals()
	}
	names, _ := s.jobs()
	expect(s.t, "the Job and its stand-ins", 2, len(names))
	owing := record.Decode(s.record("migrate")).Digests["secret/db/a"]

	api.allow()
	eventually(s.t, "one Job, which has had the later changes", true, func() bool {
		_, jobs := s.jobs()
		if len(jobs) != 1 || jobs[0].Name != "migrate" {
			return false
		}
		stored := record.Decode(jobs[0].Annotations[record.Annotation])
		return stored.Delivery == nil && stored.Digests["secret/db/a"] != owing
	})
}
