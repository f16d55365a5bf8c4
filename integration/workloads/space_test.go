package workloads

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// secretMark begins every value, so that one is noticed wherever it leaks.
const secretMark = "s3cr3t-"

type pairs = map[string]string

var restarts = pairs{"rotator/on-change": "restart"}

// space is one scenario's namespace. It watches the workloads there, and counts their rollouts.
type space struct {
	*cluster
	t        testing.TB
	name     string
	canaries int

	mutex     sync.Mutex
	latest    map[string]*unstructured.Unstructured
	templates map[string]string
	counts    map[string]int
	lastEdit  time.Time
}

func (c *cluster) newSpace(t testing.TB, name string, labels pairs) *space {
	s := &space{cluster: c, t: t, name: name, latest: map[string]*unstructured.Unstructured{}, templates: pairs{}, counts: map[string]int{}}
	must(t, c.api.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}))
	must(t, client.IgnoreAlreadyExists(c.api.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.meta("default")})))
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		s.watch(appsv1.SchemeGroupVersion.WithResource(resource))
	}
	return s
}

func (s *space) watch(resource schema.GroupVersionResource) {
	informer := dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(s.lab.Admin), resource, s.name, 0, nil, nil).Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: s.observe, UpdateFunc: func(_, item any) { s.observe(item) }})
	must(s.t, err)
	go informer.RunWithContext(s.t.Context())
	eventually(s.t, "the watch has begun", true, informer.HasSynced)
}

func (s *space) observe(item any) {
	object := item.(*unstructured.Unstructured)
	template, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "template")
	text, _ := json.Marshal(template)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if before, known := s.templates[object.GetName()]; known && before != string(text) {
		s.counts[object.GetName()]++
		s.lastEdit = time.Now()
	}
	s.latest[object.GetName()], s.templates[object.GetName()] = object, string(text)
}

func (s *space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

// rollouts lists how often each workload's template has changed, as in "api:2 web:1".
func (s *space) rollouts() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		if name != "canary" {
			counts = append(counts, fmt.Sprintf("%s:%d", name, s.counts[name]))
		}
	}
	return strings.Join(counts, " ")
}

func (s *space) forgetRollouts() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	clear(s.counts)
}

func (s *space) rolloutsOf(name string) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.counts[name]
}

func (s *space) record(name string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.latest[name] == nil {
		return ""
	}
	return s.latest[name].GetAnnotations()["rotator/record"]
}

// settle returns once the controller has had every chance to act on earlier
// changes: it has delivered a later one, which has a longer debounce.
func (s *space) settle() {
	s.t.Helper()
	s.canaries++
	if s.canaries == 1 {
		s.secret("canary", pairs{"n": "0"})
		s.deploy(app{Name: "canary", Labels: pairs{"team": "shop"}, Annotations: pairs{"rotator/watch": "secret/canary", "rotator/debounce": "1500ms"}})
	}
	s.set("canary", "n", fmt.Sprint(s.canaries))
	eventually(s.t, "the canary's rollouts", s.canaries, func() int { return s.rolloutsOf("canary") })
}

// expectRollouts waits for these rollouts, and sees that no other follows.
func (s *space) expectRollouts(want string) {
	s.t.Helper()
	eventually(s.t, "rollouts", want, s.rollouts)
	s.settle()
	expect(s.t, "rollouts in the end", want, s.rollouts())
}

// app is a workload. Container, Pod and Spec are fields in YAML's flow style.
type app struct {
	Kind, Name, Image    string
	Replicas             int
	Labels, Annotations  pairs
	OnTemplate           pairs // annotations
	Container, Pod, Spec string
}

func envKey(secret, key string) string {
	return fmt.Sprintf("env: [{name: VALUE, valueFrom: {secretKeyRef: {name: %q, key: %q}}}]", secret, key)
}

func (a app) manifest() string {
	metadata, _ := json.Marshal(metav1.ObjectMeta{Name: a.Name, Labels: a.Labels, Annotations: a.Annotations})
	podMetadata, _ := json.Marshal(metav1.ObjectMeta{Labels: pairs{"app": a.Name}, Annotations: a.OnTemplate})
	template := func(restartPolicy string) string {
		return fmt.Sprintf(`template: {metadata: %s, spec: {automountServiceAccountToken: false, terminationGracePeriodSeconds: 1, restartPolicy: %s,
  containers: [{name: main, image: %q, imagePullPolicy: Never, %s}], %s}}`, podMetadata, restartPolicy, cmp.Or(a.Image, "localhost/app:1"), a.Container, a.Pod)
	}
	selected := fmt.Sprintf("selector: {matchLabels: {app: %s}}, %s", a.Name, template("Always"))
	version, spec := "apps/v1", fmt.Sprintf("replicas: %d, %s", a.Replicas, selected)
	switch a.Kind {
	case "DaemonSet":
		spec = selected
	case "Job":
		version, spec = "batch/v1", template("Never")
	case "CronJob":
		version, spec = "batch/v1", "schedule: '@yearly', suspend: true, jobTemplate: {spec: {"+template("Never")+"}}"
	case "Rollout":
		version = "argoproj.io/v1alpha1"
	case "DeploymentConfig":
		version, spec = "apps.openshift.io/v1", fmt.Sprintf("replicas: %d, selector: {app: %s}, %s", a.Replicas, a.Name, template("Always"))
	}
	return fmt.Sprintf("\napiVersion: %s\nkind: %s\nmetadata: %s\nspec: {%s, %s}\n", version, cmp.Or(a.Kind, "Deployment"), metadata, spec, a.Spec)
}

func (s *space) create(manifests ...string) {
	s.t.Helper()
	for _, object := range decodeAll(s.t, "---\n"+strings.Join(manifests, "\n---\n")) {
		object.SetNamespace(s.name)
		must(s.t, s.api.Create(s.t.Context(), object, client.FieldValidation("Strict")))
	}
}

// deploy creates workloads, and waits for the controller's first sight of them.
func (s *space) deploy(apps ...app) {
	s.t.Helper()
	for _, a := range apps {
		s.create(a.manifest())
	}
	s.awaitRecords(apps...)
}

func (s *space) awaitRecords(apps ...app) {
	s.t.Helper()
	for _, a := range apps {
		eventually(s.t, a.Name+" has a record", true, func() bool { return s.record(a.Name) != "" })
	}
}

func (s *space) secret(name string, values pairs) {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: s.meta(name), StringData: pairs{}}
	for key, value := range values {
		secret.StringData[key] = secretMark + value
	}
	must(s.t, s.api.Create(s.t.Context(), secret))
}

func (s *space) set(secret, key, value string) {
	s.t.Helper()
	s.patch(&corev1.Secret{ObjectMeta: s.meta(secret)}, `{"stringData": {%q: %q}}`, key, secretMark+value)
}

func (s *space) patch(object client.Object, format string, args ...any) {
	s.t.Helper()
	must(s.t, s.api.Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (s *space) delete(object client.Object) {
	s.t.Helper()
	must(s.t, s.api.Delete(s.t.Context(), object))
}

func (s *space) kubectl(input string, args ...string) string {
	s.t.Helper()
	args = append([]string{"--kubeconfig", s.lab.Dir.AdminKubeconfig(), "--namespace", s.name, "--cache-dir", s.t.TempDir()}, args...)
	command := exec.Command(filepath.Join(s.lab.Dir.Bin(), "kubectl"), args...)
	command.Stdin = strings.NewReader(input)
	return output(s.t, command)
}

func (s *space) pods(name string) []corev1.Pod {
	var pods corev1.PodList
	must(s.t, s.api.List(s.t.Context(), &pods, client.InNamespace(s.name), client.MatchingLabels{"app": name}))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// awaitPods returns the workload's pods once there are just that many, all ready.
func (s *space) awaitPods(name string, count int) (pods []corev1.Pod) {
	s.t.Helper()
	eventually(s.t, name+" has its pods", true, func() bool {
		pods = s.pods(name)
		return len(pods) == count && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !isReady(pod) })
	})
	return pods
}

// survivors counts the pods of those given that are still there.
func (s *space) survivors(before []corev1.Pod) int {
	return len(slices.DeleteFunc(s.pods(before[0].Labels["app"]), func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID })
	}))
}

func (s *space) awaitEvent(name, reason, text string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%s has the Event %s about %q", name, reason, text), true, func() bool {
		var events corev1.EventList
		must(s.t, s.api.List(s.t.Context(), &events, client.InNamespace(s.name), client.MatchingFields{"involvedObject.name": name, "reason": reason}))
		return slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, text) })
	})
}

// byHand keeps pods from every node, so that a scenario decides which become ready.
const byHand = "schedulerName: nobody"

// makeReady plays the kubelet for the pods that healthy approves of.
func (s *space) makeReady(name string, healthy func(corev1.Pod) bool) {
	const ready = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`
	for _, pod := range s.pods(name) {
		if !isReady(pod) && (healthy == nil || healthy(pod)) {
			must(s.t, client.IgnoreNotFound(s.api.Status().Patch(s.t.Context(), &pod, client.RawPatch(types.MergePatchType, []byte(ready)))))
		}
	}
}

func (s *space) delivering(name string) bool { return strings.Contains(s.record(name), `"delivery"`) }
