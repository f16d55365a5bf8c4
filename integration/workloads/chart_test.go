package workloads

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"rotator/internal/cli"
)

const everyValue = "testdata/values-everything.yaml"

func template(t testing.TB, chart string, args ...string) *exec.Cmd {
	return exec.Command(helm(t), append([]string{"template", "rotator", chart, "--namespace", "tools", "--set", "image.repository=unused"}, args...)...)
}

func render(t testing.TB, args ...string) *release {
	return &release{space: &space{t: t}, objects: decodeAll(t, output(t, template(t, chart, args...)))}
}

// acceptedArgs returns the controller's arguments, which it must be able to parse.
func (r *release) acceptedArgs() string {
	r.t.Helper()
	args := rendered[appsv1.Deployment](r, "Deployment").Spec.Template.Spec.Containers[0].Args
	command, flags, err := cli.NewRoot().Find(args)
	must(r.t, err)
	must(r.t, command.ParseFlags(flags))
	return strings.Join(args, " ")
}

// verbs lists what the release may do to a resource, in a namespace or, for "", everywhere.
func (r *release) verbs(namespace, resource string) string {
	var verbs []string
	for _, object := range r.objects {
		var role rbacv1.Role
		if strings.HasSuffix(object.GetKind(), "Role") && object.GetNamespace() == namespace {
			must(r.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		}
		for _, rule := range role.Rules {
			if slices.Contains(rule.Resources, resource) {
				verbs = append(verbs, rule.Verbs...)
			}
		}
	}
	slices.Sort(verbs)
	return strings.Join(slices.Compact(verbs), " ")
}

func TestChartRefusesWhatItWouldIgnore(t *testing.T) {
	for values, want := range map[string]string{
		"reloader.watchGlobally=false":             "'reloader' not allowed",
		"scope.namespace=shop":                     "'namespace' not allowed",
		"scope.namespaces=shop":                    "/scope/namespaces",
		"scope.namespaces=":                        "/scope/namespaces",
		"scope.namespaces={}":                      "/scope/namespaces",
		"scope.workloadTypes={job}":                "/scope/workloadTypes",
		"features.snapshot=false":                  "'snapshot' not allowed",
		"features.evict=no":                        "/features/evict",
		"debounce=5":                               "/debounce",
		"maxRollouts=many":                         "/maxRollouts",
		"serviceMonitor.interval=1m":               "'interval' not allowed",
		"serviceAccount.create=false":              "needs serviceAccount.name",
		"alerts.sink=slack":                        "need alerts.existingSecret",
		"postOnly.url=a,postOnly.existingSecret=b": "set either",
		"scope.crossNamespaceSources={a}":          "needs wave",
		"wave=true,scope.namespaces={a},scope.crossNamespaceSources={*}":                                           "must name each",
		"podDisruptionBudget.enabled=true,podDisruptionBudget.minAvailable=1,podDisruptionBudget.maxUnavailable=0": "set either",
	} {
		if said, err := template(t, chart, "--set", values).CombinedOutput(); err == nil || !strings.Contains(string(said), want) {
			t.Errorf("%s: got %v, want %q in\n%.300s", values, err, want, said)
		}
	}
}

func TestChartTakesTheValuesOfItsFirstVersion(t *testing.T) {
	args := render(t, "--set", "image.tag=1,debounce=0,global.any=1,enabled=true,tolerations=,scope.ignoreNamespaces=a b,logFormat=JSON,extraArgs={--debounce=1s}",
		"--set-string", "replicas=3,all=true,maxRollouts=5").acceptedArgs()
	for _, want := range []string{"--all=true", "--max-rollouts=5", "--ignore-namespaces=a b"} {
		expect(t, want, true, strings.Contains(args, want))
	}
	render(t, "--set", "scope.ignoreNamespaces={}").acceptedArgs()

	// `helm upgrade --reuse-values` puts the old defaults in place of the new.
	reused := filepath.Join(t.TempDir(), "rotator")
	must(t, os.CopyFS(reused, os.DirFS(chart)))
	old, err := os.ReadFile("testdata/values-0.1.0.yaml")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(reused, "values.yaml"), old, 0o600))
	expect(t, "with the old defaults", output(t, template(t, chart)), output(t, template(t, reused)))
}

func TestChartGrantsOnlyWhatIsOn(t *testing.T) {
	for values, wants := range map[string][][3]string{
		"replicas=1":               {{"", "jobs", "list watch"}, {"", "rollouts", "list watch"}, {"", "secretproviderclasses", ""}, {"", "pods", "list patch"}},
		"scope.ignoreKind=secrets": {{"", "secrets", ""}, {"", "configmaps", "create delete get list watch"}},
		"scope.ignoreKind=configmaps,features.snapshots=false":                   {{"", "secrets", "create get list watch"}, {"", "configmaps", ""}},
		"scope.workloadTypes={cronjobs},scope.ignoreWorkloadTypes={rollouts}":    {{"", "cronjobs", "list patch watch"}, {"", "jobs", "create list watch"}, {"", "rollouts", ""}},
		"scope.workloadTypes={jobs},csi=true":                                    {{"", "jobs", "create delete list patch watch"}, {"", "secretproviderclasspodstatuses", "list watch"}},
		"wave=true,scope.namespaces={shop},scope.crossNamespaceSources={shared}": {{"", "secrets", ""}, {"shared", "secrets", "list watch"}, {"shared", "deployments", ""}, {"shop", "rollouts", ""}},
		"rbac.create=false": {{"", "secrets", ""}, {"tools", "leases", ""}},
	} {
		r := render(t, "--set", values)
		for _, want := range wants {
			expect(t, fmt.Sprintf("with %s, %s in %q", values, want[1], want[0]), want[2], r.verbs(want[0], want[1]))
		}
	}
}

func TestEachValueOfTheChartArrives(t *testing.T) {
	r := render(t, "--values", everyValue)
	args := r.acceptedArgs()
	for _, want := range []string{"--canary=true", "--workload-types=cronjobs,rollouts", "--cross-namespace-sources=*", "--pause-deployment-time-annotation=example.com/j"} {
		expect(t, want, true, strings.Contains(args, want))
	}
	render(t, "--set", "postOnly.url=https://example.com/?a=b").acceptedArgs()
	const pod, selector = "Deployment spec template spec ", `{"matchLabels":{"app.kubernetes.io/instance":"rotator","app.kubernetes.io/name":"rotator"}}`
	for _, test := range [][2]string{
		{"Deployment metadata annotations", `{"example.com/a":"false","of":"deployment"}`},
		{"Deployment spec template metadata labels", `"app.kubernetes.io/name":"rotator","of":"pod","team":"platform"`},
		{pod + "serviceAccountName", "deliverer"},
		{pod + "securityContext", `{"runAsNonRoot":true,"seccompProfile"`},
		{pod + "containers", `"readOnlyRootFilesystem":true,"runAsUser":1000`},
		{pod + "containers", `unused@sha256:`},
		{pod + "containers", `{"key":"ALERT_WEBHOOK_URL","name":"chat"}}},{"name":"ALERT_ADDITIONAL_INFO","value":"prod: eu"},{"name":"GOMEMLIMIT"`},
		{pod + "containers", `"envFrom":[{"configMapRef":{"name":"proxy"}}]`},
		{pod + "containers", `"name":"tls","readOnly":true},{"mountPath":"/ca"`},
		{pod + "volumes", `"rotator-webhook"}},{"configMap"`},
		{pod + "affinity", `"pool"`},
		{pod + "dnsConfig", `"ndots"`},
		{pod + "topologySpreadConstraints", selector + `,"maxSkew":1,"topologyKey":"zone"`},
		{"ServiceAccount metadata", `"annotations":{"of":"account"}`},
		{"ClusterRoleBinding subjects", `"name":"deliverer"`},
		{"MutatingWebhookConfiguration webhooks", `system:serviceaccount:tools:deliverer`},
		{"Service metadata labels", `"of":"service","team":"platform"`},
		{"PodDisruptionBudget spec", `{"minAvailable":"50%","selector":` + selector},
		{"NetworkPolicy spec ingress", `"monitoring"}}}],"ports":[{"port":8080`},
		{"NetworkPolicy spec ingress", `9443`},
		{"ServiceMonitor metadata labels", `"release":"prometheus"`},
		{"ServiceMonitor spec", `{"endpoints":[{"honorLabels":true,"interval":"15s","path":"/metrics","port":"metrics"}],"selector":` + selector},
		{"PodMonitor spec podMetricsEndpoints", `"honorLabels":false`},
	} {
		path := strings.Fields(test[0])
		field, _, _ := unstructured.NestedFieldNoCopy(rendered[unstructured.Unstructured](r, path[0]).Object, path[1:]...)
		if got, _ := json.Marshal(field); !strings.Contains(string(got), test[1]) {
			t.Errorf("%s: no %s in %s", test[0], test[1], got)
		}
	}
}
