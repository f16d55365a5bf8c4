package kinds

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"rotator/internal/reload/custom"
)

func TestEachRowAgreesWithTheScheme(t *testing.T) {
	scheme := custom.Scheme(builtin.AddToScheme)
	for kind := range table {
		object, list := kind.Empty()
		for suffix, empty := range map[string]runtime.Object{"": object, "List": list} {
			if known, _, err := scheme.ObjectKinds(empty); err != nil || known[0] != kind.InAPI().GroupVersion().WithKind(string(kind)+suffix) {
				t.Errorf("%v reads into %v (%v)", kind.InAPI(), known, err)
			}
		}
		if resource, _ := meta.UnsafeGuessKindToResource(kind.InAPI()); resource.Resource != kind.Plural() {
			t.Errorf("%s is served as %s", kind, resource.Resource)
		}
		if found, template := Of(object); found != kind || (template == nil) != (kind == ReplicationController) {
			t.Errorf("a %s is taken for a %q, with the template %v", kind, found, template)
		}
	}
	if kind, template := Of(&corev1.Pod{}); kind != "" || template != nil {
		t.Errorf("a pod is taken for a %q", kind)
	}
}

func TestPaths(t *testing.T) {
	for got, want := range map[string]string{
		Deployment.Path("shop"):        "/apis/apps/v1/namespaces/shop/deployments",
		CronJob.Path(""):               "/apis/batch/v1/cronjobs",
		ReplicationController.Path(""): "/api/v1/replicationcontrollers",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
