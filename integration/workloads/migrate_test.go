package workloads

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"rotator/integration/lab/labtest"
)

// The peers here are Deployments with their images, flags and environment. No pod of theirs runs.
func TestMovingInOnARealAPIServer(t *testing.T) {
	c := startCluster(t, labtest.Options{Nodes: 1})
	var running sync.WaitGroup
	for name, scenario := range map[string]func(*space){"reloader": migrateReloader, "wave": migrateWave, "chart": everyValueIsValid} {
		running.Go(func() { t.Run(name, func(t *testing.T) { scenario(c.newSpace(t, name, nil)) }) })
	}
	running.Wait()

	s := c.newSpace(t, "neither", nil)
	both := s.migrate(c.lab.Dir.AdminKubeconfig(), 0)
	s.expectIn(both, "Reloader reloader/peer", "Wave wave/peer", "Widen the scope", "wave: true")
	s.expectIn(s.migrate(c.lab.Dir.AdminKubeconfig(), 3, "-n", s.name), "no Deployment in neither runs Reloader or Wave", "--reloader NAMESPACE/NAME")
	s.create(app{Name: "renamed", Container: "args: [--auto-reload-all]"}.manifest())
	s.expectIn(s.migrate(c.lab.Dir.AdminKubeconfig(), 0, "--reloader", "neither/renamed", "-o", "json"), `"kind": "migration"`, `"all": true`)
}

// migrate returns what the command printed, on stdout or, if it failed, on stderr.
func (s *space) migrate(kubeconfig string, code int, args ...string) string {
	s.t.Helper()
	command := exec.Command(s.rotator, append([]string{"migrate", "--kubeconfig", kubeconfig}, args...)...)
	var printed bytes.Buffer
	command.Env, command.Stdout, command.Stderr = []string{}, &printed, &printed
	_ = command.Run()
	if command.ProcessState.ExitCode() != code || strings.Contains(printed.String(), secretMark) {
		s.t.Fatalf("migrate %v: %v, want %d and no secret:\n%s", args, command.ProcessState, code, &printed)
	}
	s.t.Logf("migrate %v:\n%s", args, &printed)
	return printed.String()
}

// expectIn passes over the way in which comments are wrapped.
func (s *space) expectIn(printed string, wants ...string) {
	s.t.Helper()
	joined := strings.Join(strings.Fields(strings.ReplaceAll(printed, "\n#", " ")), " ")
	for _, want := range wants {
		if !strings.Contains(joined, want) {
			s.t.Errorf("no %q in what migrate printed", want)
		}
	}
}

// installFrom installs the chart with the values that migrate printed.
func (s *space) installFrom(printed, wantValues string) *release {
	s.t.Helper()
	values, err := yaml.YAMLToJSON([]byte(printed))
	must(s.t, err)
	expect(s.t, "the values", wantValues, string(values))
	path := filepath.Join(s.t.TempDir(), "values.yaml")
	must(s.t, os.WriteFile(path, []byte(printed), 0o600))
	return s.installWith("--values", path)
}

func migrateReloader(s *space) {
	s.create(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {KUBERNETES_NAMESPACE: "+s.name+"}",
		app{Name: "peer", Image: "ghcr.io/stakater/reloader:v1.4.21", Pod: "nodeSelector: {pool: system}", Container: `args: [--auto-annotation, example.com/auto, --ignored-workload-types=jobs],
      envFrom: [{configMapRef: {name: settings}}], env: [{name: ALERT_WEBHOOK_URL, value: "https://chat.invalid/` + secretMark + `"}]`}.manifest(),
		"apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: peer}\nspec: {minAvailable: 1, selector: {matchLabels: {app: peer}}}",
		"apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: api}\nspec: {podSelector: {matchLabels: {app: api}}}")
	s.kubectl("{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {reloader.stakater.com/auto: 'true'}}, stringData: {a: "+secretMark+", b: "+secretMark+"}}", "apply", "-f", "-")
	api := app{Name: "api", Annotations: pairs{"example.com/auto": "true"}, Container: envKey("db", "a")}
	s.create(api.manifest(),
		app{Name: "typo", Annotations: pairs{"secret.reloader.stakater.com/reload": "bd"}}.manifest(),
		app{Name: "paused", Annotations: pairs{"deployment.reloader.stakater.com/paused-at": "2020-01-01T00:00:00Z"}}.manifest())

	// An account that can only read shows that nothing is written.
	const read = `{apiGroups: [apps, batch, policy, networking.k8s.io], resources: ["*"], verbs: [list]}, {apiGroups: [""], resources: [configmaps], verbs: [get, list]}`
	s.expectIn(s.migrate(s.account("viewer", read), 0, "-n", s.name), "You may not list Secrets")
	reader := s.account("reader", read+`, {apiGroups: [""], resources: [secrets], verbs: [list]}`)
	s.expectIn(s.migrate(reader, 1), "give that of Reloader or Wave with -n")
	printed := s.migrate(reader, 0, "-n", s.name)
	s.expectIn(printed, "looks after 2 workloads", "secret/bd is not found. Deployment reloader/typo", "kubectl rollout resume", "Warning Event. Secret reloader/db")

	controller := s.installFrom(printed, `{"annotationNames":{"auto":"example.com/auto"},`+
		`"extraEnv":[{"name":"ALERT_WEBHOOK_URL","valueFrom":{"secretKeyRef":{"key":"ALERT_WEBHOOK_URL","name":"rotator-alerts"}}}],"extraEnvFrom":[{"configMapRef":{"name":"settings"}}],`+
		`"nodeSelector":{"pool":"system"},"podDisruptionBudget":{"enabled":true},`+
		`"scope":{"ignoreWorkloadTypes":["jobs"],"namespaces":["reloader"],"workloadTypes":["cronjobs"]},"wholeObject":true}`).start()
	s.awaitRecords(api)
	s.expectRollouts("")
	s.set("db", "b", "2")
	s.expectRollouts("api:1")
	s.awaitEvent("typo", "NoEffect", "secret/bd is not found")
	s.awaitEvent("api", "Delivered", "secret/db")
	s.expectMappedMetrics(httpGet(controller.metrics + "/metrics"))
}

// expectMappedMetrics checks each metric that the manual offers in place of one of Reloader's.
func (s *space) expectMappedMetrics(served string) {
	page, err := os.ReadFile("../../docs/reloader.md")
	must(s.t, err)
	names := regexp.MustCompile("`((?:rotator|controller_runtime|workqueue)_\\w+)").FindAllStringSubmatch(string(page), -1)
	expect(s.t, "the manual names metrics", true, len(names) > 10)
	for _, name := range names {
		expect(s.t, name[1]+" is served", true, strings.Contains(served, "# TYPE "+name[1]+" "))
	}
}

func migrateWave(s *space) {
	shared := s.newSpace(s.t, "wave-shared", nil)
	shared.secret("ca", pairs{"a": "1"})
	s.secret("db", pairs{"a": "1", "b": "1"})
	const follows = "wave.pusher.com/update-on-config-change"
	api := app{Name: "api", Annotations: pairs{follows: "true", "wave.pusher.com/extra-secrets": "wave-shared/ca"}}
	idle := app{Name: "unmounted", Annotations: pairs{follows: "true"}, Pod: "volumes: [{name: db, secret: {secretName: db}}]"}
	s.create(api.manifest(), idle.manifest(),
		app{Name: "peer", Image: "quay.io/wave-k8s/wave:v0.11.0", Container: fmt.Sprintf("args: ['--namespaces=%s,%s', --sync-period=5m]", s.name, shared.name)}.manifest())

	printed := s.migrate(s.lab.Dir.AdminKubeconfig(), 0, "-n", s.name)
	s.expectIn(printed, "looks after 2 workloads", "any change of secret/db.", "Deployment wave/unmounted")
	s.installFrom(printed, `{"scope":{"crossNamespaceSources":["wave-shared"],"namespaces":["wave","wave-shared"]},"wave":true}`).start()
	s.awaitRecords(api)
	s.set("db", "a", "2")
	s.expectRollouts("")
	shared.set("ca", "a", "2")
	s.expectRollouts("api:1")
}

// everyValueIsValid has the API server check each object. The Prometheus Operator's kinds are not installed.
func everyValueIsValid(s *space) {
	r := render(s.t, "--values", everyValue, "--namespace", s.name, "--set", "serviceMonitor.enabled=false,podMonitor.enabled=false")
	for _, object := range r.objects {
		must(s.t, s.api.Create(s.t.Context(), object.DeepCopy(), client.DryRunAll, client.FieldValidation("Strict")))
	}
}
