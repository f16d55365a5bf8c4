package workloads

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// setup is one way to run the controller, and the same way to run its peer.
type setup struct {
	name      string
	values    []string // of the chart
	peerFlags []string
	wave      bool // the peer is Wave, and not Reloader
	classes   bool // each row has a SecretProviderClass, mounted once
	rows      []behaviour
}

// behaviour is one workload, one change, and whether the workload is then restarted or run.
type behaviour struct {
	name, kind      string
	own, onTemplate pairs
	use             use
	marks           pairs // the annotations of its objects
	absent          bool  // it has no objects at first
	unlabelled      bool
	change          func(s *space, name string)

	acts        bool
	peerDiffers bool
	warns       string // part of a NoEffect Event's message
}

type use struct{ container, pod string }

func editSecret(s *space, name string)   { s.set(name, "a", "2") }
func createSecret(s *space, name string) { s.secret(name, pairs{"a": "2"}) }
func deleteSecret(s *space, name string) { s.delete(&corev1.Secret{ObjectMeta: s.meta(name)}) }

func labelSecret(s *space, name string) {
	s.patch(&corev1.Secret{ObjectMeta: s.meta(name)}, `{"metadata": {"labels": {"new": "label"}}}`)
}

func editConfigMap(s *space, name string) {
	s.patch(&corev1.ConfigMap{ObjectMeta: s.meta(name)}, `{"data": {"a": "2"}}`)
}

func (b behaviour) manifests(classes bool) []string {
	objectMeta := metav1.ObjectMeta{Name: b.name, Annotations: b.marks}
	if !b.unlabelled {
		objectMeta.Labels = pairs{"reload": "yes"}
	}
	metadata, _ := json.Marshal(objectMeta)
	var manifests []string
	if !b.absent {
		manifests = []string{
			fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: %s, stringData: {a: '1', b: '1'}}", metadata),
			fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: %s, data: {a: '1', b: '1'}}", metadata),
		}
	}
	if classes {
		manifests = append(manifests, fmt.Sprintf("{%s, kind: SecretProviderClass, metadata: %s}", csiVersion, metadata), mountOf(b.name, "first", "1"))
	}
	a := app{Kind: b.kind, Name: b.name, Annotations: b.own, OnTemplate: b.onTemplate, Container: b.use.container, Pod: b.use.pod}
	return append(manifests, strings.ReplaceAll(a.manifest(), "$", b.name))
}

func (u setup) withRotator(s *space) {
	u.check(s, false, func() { s.installHere(u.values...).start() })
}

func (u setup) withPeer(s *space) {
	variable := reloaderVariable
	if u.wave {
		variable = waveVariable
	}
	program := pathIn(s.t, variable)
	u.check(s, true, func() { s.startPeer(program, nil, nil, append(slices.Clone(u.peerFlags), "--namespaces="+s.name)...) })
}

// check makes all the changes at once, since the rows share no object.
func (u setup) check(s *space, peer bool, start func()) {
	if u.classes {
		s.serveClasses()
	}
	markers := []behaviour{
		{name: "marker-secret", own: pairs{rAuto: "true", "rotator/debounce": "1500ms"}, use: byKey},
		{name: "marker-configmap", own: pairs{rAuto: "true", "rotator/debounce": "1500ms"}, use: byConfigKey},
	}
	for _, b := range slices.Concat(u.rows, markers) {
		if u.wave && strings.HasPrefix(b.name, "marker") {
			b.own[wUpdate] = "true"
		}
		s.create(b.manifests(u.classes)...)
	}
	untouched := u.observe(s)
	start()
	u.drain(s)
	before := u.observe(s)
	if !peer || !u.wave { // Wave rolls each workload once when it first sees it
		expect(s.t, "acted on at first sight", "", u.differences(untouched, before))
	}

	var want []string
	for _, b := range u.rows {
		b.change(s, b.name)
		if b.acts != (peer && b.peerDiffers) {
			want = append(want, b.name)
		}
	}
	acted := func() string { return u.differences(before, u.observe(s)) }
	eventually(s.t, "acted on", strings.Join(want, " "), acted)
	u.drain(s)
	expect(s.t, "acted on in the end", strings.Join(want, " "), acted())
	for _, b := range u.rows {
		if !peer && s.rolloutsOf(b.name) > 1 {
			s.t.Errorf("%s was restarted %d times", b.name, s.rolloutsOf(b.name))
		}
		if !peer && b.warns != "" {
			s.awaitEvent(b.name, "NoEffect", b.warns)
		}
	}
}

// drain returns once a change of each kind that came after all others has been delivered.
// It repeats the change, because Reloader misses those from before it is ready.
func (u setup) drain(s *space) {
	ignores := func(kind string) bool { return slices.Contains(u.values, "scope.ignoreKind="+kind) }
	secret, configMap := s.rolloutsOf("marker-secret"), s.rolloutsOf("marker-configmap")
	if u.wave && secret == 0 {
		time.Sleep(2 * time.Second) // so that a rollout at first sight is not taken for this one
		secret, configMap = s.rolloutsOf("marker-secret"), s.rolloutsOf("marker-configmap")
	}
	var changed time.Time
	eventually(s.t, "the markers have rolled", true, func() bool {
		if time.Since(changed) > 3*time.Second {
			changed = time.Now()
			s.set("marker-secret", "a", changed.String())
			s.patch(&corev1.ConfigMap{ObjectMeta: s.meta("marker-configmap")}, `{"data": {"a": %q}}`, changed.String())
		}
		return (ignores("secrets") || s.rolloutsOf("marker-secret") > secret) && (ignores("configmaps") || s.rolloutsOf("marker-configmap") > configMap)
	})
}

// observe returns, for each row, something that changes when its workload is restarted or run.
func (u setup) observe(s *space) pairs {
	var jobs batchv1.JobList
	must(s.t, s.api.List(s.t.Context(), &jobs, client.InNamespace(s.name)))
	runs := map[string][]types.UID{}
	for _, job := range jobs.Items {
		owner := cmp.Or(metav1.GetControllerOf(&job), &metav1.OwnerReference{Name: job.Name})
		runs[owner.Name] = append(runs[owner.Name], job.UID)
	}
	states := pairs{}
	for _, b := range u.rows {
		// A Job that is gone has not been run again yet.
		if b.kind != "Job" || len(runs[b.name]) > 0 {
			states[b.name] = fmt.Sprint(s.rolloutsOf(b.name), runs[b.name])
		}
	}
	return states
}

func (u setup) differences(before, after pairs) string {
	var names []string
	for _, b := range u.rows {
		if after[b.name] == "" {
			names = append(names, b.name+"(gone)")
		} else if before[b.name] != after[b.name] {
			names = append(names, b.name)
		}
	}
	return strings.Join(names, " ")
}
