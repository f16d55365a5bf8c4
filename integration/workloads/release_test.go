package workloads

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const chart = "../../deploy/helm/rotator"

func helm(t testing.TB) string {
	paths, _ := filepath.Glob("../../.tools/helm-*/bin/helm")
	if len(paths) == 0 {
		t.Fatal("Helm is not in .tools: run `make tools`")
	}
	return paths[len(paths)-1]
}

// release is the chart, installed but for its Deployment. Its replicas run as
// processes, with the chart's arguments and its service account's token.
type release struct {
	*space
	objects    []*unstructured.Unstructured // as rendered
	deployment appsv1.Deployment
	kubeconfig string
}

// The lab routes no traffic to Services, so the webhook's configuration would lead nowhere.
var notInstalled = []string{"Deployment", "MutatingWebhookConfiguration"}

func (s *space) install(values ...string) *release {
	var args []string
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return s.installWith(args...)
}

func (s *space) installWith(flags ...string) *release {
	args := append([]string{"template", "rotator", chart, "--namespace", s.name, "--set", "image.repository=unused",
		"--api-versions", "argoproj.io/v1alpha1/Rollout,apps.openshift.io/v1/DeploymentConfig"}, flags...)
	r := &release{space: s, objects: decodeAll(s.t, output(s.t, exec.Command(helm(s.t), args...)))}
	for _, object := range r.objects {
		if !slices.Contains(notInstalled, object.GetKind()) {
			must(s.t, s.api.Create(s.t.Context(), object.DeepCopy()))
		}
	}
	r.deployment = rendered[appsv1.Deployment](r, "Deployment")
	r.kubeconfig = s.kubeconfigOf(r.deployment.Spec.Template.Spec.ServiceAccountName)
	return r
}

// installHere confines the controller to the scenario's namespace.
func (s *space) installHere(values ...string) *release {
	return s.install(append(values, "scope.namespaces={"+s.name+"}")...)
}

// rendered returns the release's one object of a kind.
func rendered[T any](r *release, kind string) (typed T) {
	r.t.Helper()
	i := slices.IndexFunc(r.objects, func(object *unstructured.Unstructured) bool { return object.GetKind() == kind })
	if i < 0 {
		r.t.Fatalf("the chart has no %s", kind)
	}
	must(r.t, runtime.DefaultUnstructuredConverter.FromUnstructured(r.objects[i].Object, &typed))
	return typed
}

// start returns once the replica is ready. The test fails if the chart's rights fall short, or a value is logged.
func (r *release) start(extra ...string) *process {
	health, metrics := freeAddress(r.t), freeAddress(r.t)
	container := r.deployment.Spec.Template.Spec.Containers[0]
	args := slices.Concat(container.Args, []string{"--health-address=" + health, "--metrics-address=" + metrics, "--collect-every=1s"}, extra)
	p := startProcess(r.t, []string{"KUBECONFIG=" + r.kubeconfig}, r.rotator, args...)
	p.metrics = metrics
	r.t.Cleanup(func() {
		for _, word := range []string{"forbidden: User", "panic", secretMark} {
			if strings.Contains(p.log(), word) {
				r.t.Errorf("the controller's log has %q", word)
			}
		}
	})
	eventually(r.t, "the readiness probe", "ok", func() string { return httpGet(health + container.ReadinessProbe.HTTPGet.Path) })
	expect(r.t, "the liveness probe", "ok", httpGet(health+container.LivenessProbe.HTTPGet.Path))
	return p
}
