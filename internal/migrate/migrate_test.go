package migrate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"rotator/internal/reload/custom"
	"rotator/internal/reload/workload"
)

func decode[T any](t *testing.T, format string, args ...any) *T {
	t.Helper()
	var typed T
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), &typed); err != nil {
		t.Fatal(err)
	}
	return &typed
}

const (
	reloaderImage = "image: ghcr.io/stakater/reloader:v1.4.21, "
	waveImage     = "image: quay.io/wave-k8s/wave:v0.11.0, "
)

// translated takes each install as its container's fields, in YAML's flow style.
func translated(t *testing.T, containers ...string) (*Result, error) {
	t.Helper()
	r := &Result{}
	for _, container := range containers {
		install, is := recognize(decode[appsv1.Deployment](t, "{metadata: {namespace: tools, name: peer}, spec: {template: {spec: {containers: [{%s}]}}}}", container))
		if !is {
			t.Fatalf("%s was not recognized", container)
		}
		install.variables, _ = readVariables(t.Context(), nil, install)
		r.Installs = append(r.Installs, install)
	}
	return r, r.translate()
}

func TestWhichImagesArePeers(t *testing.T) {
	for container, want := range map[string]Peer{
		"image: stakater/reloader":                                   Reloader,
		"image: 'mirror.example:5000/reloader:v1@sha256:00'":         Reloader,
		"image: restarter, env: [{name: RELOADER_DEPLOYMENT_NAME}]":  Reloader,
		"image: mirror.example/wave:v1, args: [--sync-period=5m]":    Wave,
		"image: quay.io/pusher/wave":                                 Wave,
		"image: prometheus-config-reloader:v1":                       "",
		"image: other/reloader:v1, args: [--volume-dir=/etc/config]": "",
		"image: seqera/wave:v1":                                      "",
	} {
		if got := peerOf(decode[corev1.Container](t, "{%s}", container), true); got != want {
			t.Errorf("%s is %q, want %q", container, got, want)
		}
	}
}

func TestFlagsBecomeValues(t *testing.T) {
	const batch = `"workloadTypes":["cronjobs","jobs"]`
	for _, test := range []struct {
		containers []string
		want, note string // want is the values, or a part of the error
	}{
		{[]string{reloaderImage}, `{"scope":{` + batch + `},"wholeObject":true}`, "Reloader lost it"},
		{
			[]string{reloaderImage + `args: [--auto-reload-all=true, --is-Argo-Rollouts=true, --reload-on-create, "true", --reload-on-delete=True, --enable-ha=true,
				--ignored-workload-types=jobs, --resources-to-ignore=configMaps, --log-format=json, --log-level=WARN, --auto-annotation, my.example/auto, --enable-csi-integration=true]`},
			`{"scope":{"ignoreKind":"configmaps","workloadTypes":["cronjobs","rollouts"],"ignoreWorkloadTypes":["jobs"]},"all":true,"wholeObject":true,"csi":true,` +
				`"reloadOnCreate":true,"annotationNames":{"auto":"my.example/auto"},"logFormat":"json","logLevel":"warning"}`, "",
		},
		{
			[]string{reloaderImage + `args: ['--namespace-selector="team in (a,b)"', "--resource-label-selector=reload:true,owner:*,x!=y", "--namespaces-to-ignore=b, a"]`},
			`{"scope":{"ignoreNamespaces":["a","b"],"namespaceSelector":"team in (a,b)","objectSelector":"owner,reload=true,x!=y",` + batch + `},"wholeObject":true}`, `has " a", which matched no namespace`,
		},
		{
			[]string{reloaderImage + `args: [--namespaces-to-ignore=a], env: [{name: KUBERNETES_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]`},
			`{"scope":{"namespaces":["tools"],` + batch + `},"wholeObject":true}`, "passes over its --namespaces-to-ignore",
		},
		{
			[]string{reloaderImage + `command: [/manager, "--namespaces=$(A),c", --new-flag, hunter2], env: [{name: A, value: b}]`, reloaderImage + "args: [--namespaces=a]"},
			`{"scope":{"namespaces":["a","b","c"],` + batch + `},"wholeObject":true}`, "what --new-flag does",
		},
		{
			[]string{reloaderImage + `args: [--webhook-url, "https://example.com/hunter2"], env: [{name: ALERT_SINK, value: slack}, {name: OTHER, value: hunter2}, {name: ALERT_WEBHOOK_URL, value: hunter2}]`},
			`{"scope":{` + batch + `},"wholeObject":true,"postOnly":{"existingSecret":"rotator-post"},"extraEnv":[{"name":"ALERT_SINK","value":"slack"},` +
				`{"name":"ALERT_WEBHOOK_URL","valueFrom":{"secretKeyRef":{"name":"rotator-alerts","key":"ALERT_WEBHOOK_URL"}}}]}`, "Put the value of ALERT_WEBHOOK_URL",
		},
		{[]string{waveImage + `args: [-namespaces, "b,a", --enable-webhooks=true, --update-rate=5]`}, `{"scope":{"namespaces":["a","b"]},"wave":true}`, "Wave's webhook"},
		{[]string{"image: stakater/reloader:ubi-v1.2.1@sha256:00"}, `{"scope":{"workloadTypes":["cronjobs"]},"wholeObject":true}`, ""},
		{[]string{"image: stakater/reloader:latest"}, `{"scope":{` + batch + `},"wholeObject":true}`, "read as v1.4.21"},
		{[]string{waveImage, reloaderImage}, `{"scope":{` + batch + `},"wholeObject":true,"wave":true}`, "uninstall Wave"},
		{[]string{reloaderImage, reloaderImage + "args: [--auto-reload-all]"}, "have different settings", ""},
		{[]string{reloaderImage + `command: [sh, -c, "/manager --webhook-url=hunter2"]`}, "a shell starts it", ""},
		{[]string{reloaderImage + `args: ["--namespaces=$(A)"], env: [{name: A, valueFrom: {secretKeyRef: {key: a}}}]`}, "--namespaces takes its value from a Secret", ""},
		{[]string{reloaderImage + `env: [{name: KUBERNETES_NAMESPACE, valueFrom: {secretKeyRef: {key: a}}}]`}, "KUBERNETES_NAMESPACE takes its value from a Secret", ""},
		{[]string{reloaderImage + `args: [--auto-reload-all=hunter2]`}, "Reloader would refuse", ""},
	} {
		r, err := translated(t, test.containers...)
		values, _ := json.Marshal(r.Values)
		notes := fmt.Sprint(r.ToDo, r.Differences, err)
		if err == nil && string(values) != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s:\n got %s, %v\nwant %s", test.containers, values, err, test.want)
		}
		if !strings.Contains(notes, test.note) || strings.Contains(notes, "hunter2") {
			t.Errorf("%s: want %q, and no secret, in %s", test.containers, test.note, notes)
		}
	}
}

func TestWhatDiffersForAWorkload(t *testing.T) {
	const wave = `wave.pusher.com/update-on-config-change: "true", `
	const mounted = "containers: [{volumeMounts: [{name: v}]}], "
	for _, test := range []struct{ peer, annotations, pod, want string }{
		{waveImage, wave, mounted + "volumes: [{name: v, secret: {secretName: db}}]", ""},
		{waveImage, wave, mounted + "volumes: [{name: v, projected: {sources: [{secret: {name: db, items: [{key: a, path: a}]}}]}}]", ""},
		{waveImage, wave, mounted + "volumes: [{name: v, secret: {secretName: db, items: [{key: a, path: a}]}}]", "any change of secret/db."},
		{waveImage, wave, "containers: [{}], volumes: [{name: v, configMap: {name: app}}]", "any change of configmap/app."},
		{waveImage, wave, "initContainers: [{envFrom: [{secretRef: {name: db}}]}]", "also restart it for changes of secret/db"},
		{waveImage, wave + `wave.pusher.com/extra-secrets: "a, b"`, "", "also restart it for changes of secret/b "},
		{waveImage, wave + `wave.pusher.com/extra-secrets: "shared/a"`, "", "Review scope.crossNamespaceSources"},
		{waveImage, `reloader.stakater.com/auto: "true"`, "", "because of reloader.stakater.com/auto, which nothing here acts on"},
		{reloaderImage, `reloader.stakater.com/auto: "true"`, "", ""},
		{reloaderImage, wave, "", "without --wave"},
		{reloaderImage, `reloader.stakater.com/atuo: "true"`, "", "check its spelling"},
		{reloaderImage + "args: [--namespaces-to-ignore=shop]", `reloader.stakater.com/atuo: "true"`, "", ""},
		{reloaderImage + "args: [--auto-annotation=my/auto]", `my/auto: "true", deployment.reloader.stakater.com/pause-period: 1m`, "", "is not paused"},
	} {
		r, err := translated(t, test.peer)
		if err != nil {
			t.Fatal(err)
		}
		r.ToDo, r.Differences = nil, nil
		deployment := decode[appsv1.Deployment](t, "{metadata: {namespace: shop, name: api, annotations: {%s}}, spec: {template: {spec: {%s}}}}", test.annotations, test.pod)
		r.compare(&cluster{workloads: []workload.Workload{workload.Of(deployment)}, incomplete: true})
		notes := append(r.ToDo, r.Differences...)
		if test.want == "" && len(notes) > 0 || test.want != "" && (len(notes) != 1 || !strings.Contains(notes[0].Text, test.want)) {
			t.Errorf("%s %s: got %v, want %q", test.annotations, test.pod, notes, test.want)
		}
	}
}

func TestAnAnnotationOnAJobTemplateIsNamed(t *testing.T) {
	cronJob := decode[batchv1.CronJob](t, `{metadata: {namespace: shop, name: report}, spec: {jobTemplate: {metadata: {annotations: {reloader.stakater.com/auto: "true"}}}}}`)
	for peer, want := range map[string]bool{reloaderImage: true, waveImage: true, reloaderImage + "args: [--ignored-workload-types=cronjobs]": false} {
		r, err := translated(t, peer)
		r.compare(&cluster{workloads: []workload.Workload{workload.Of(cronJob)}})
		if got := fmt.Sprint(r.Differences); err != nil || strings.Contains(got, "on the job template") != want {
			t.Errorf("%s: got %s, %v", peer, got, err)
		}
	}
}

func TestWavesWorkloadsAreNotLostToPostOnly(t *testing.T) {
	r, err := translated(t, waveImage, reloaderImage+"args: [--webhook-url=https://example.com]")
	deployment := decode[appsv1.Deployment](t, `metadata: {namespace: shop, name: api, annotations: {wave.pusher.com/update-on-config-change: "true"}}`)
	r.compare(&cluster{workloads: []workload.Workload{workload.Of(deployment)}})
	if got := fmt.Sprint(r.ToDo); err != nil || !strings.Contains(got, "nothing is restarted. [Deployment shop/api]") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestDeploymentConfigsStayAsTheVersionHadThem(t *testing.T) {
	config := decode[custom.DeploymentConfig](t, `metadata: {namespace: shop, name: api, annotations: {reloader.stakater.com/auto: "true"}}`)
	for tag, want := range map[string]string{"v1.4.4": "1 [cronjobs deploymentconfigs jobs]", "v1.4.5": "0 [cronjobs jobs]"} {
		r, err := translated(t, "image: stakater/reloader:"+tag)
		r.compare(&cluster{workloads: []workload.Workload{workload.Of(config)}})
		if got := fmt.Sprint(r.Followed, r.Values.Scope.WorkloadTypes); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", tag, got, err, want)
		}
	}
}

func TestTextFromTheClusterStaysAComment(t *testing.T) {
	r := Result{Values: Values{Wave: true}}
	r.differs("a\nall: true", "b\rall: true\u2028all: true\u0085all: true\x1b %s", strings.Repeat("all: true ", 30))
	page, err := r.YAML()
	if got := decode[map[string]bool](t, "%s", page); err != nil || fmt.Sprint(*got) != "map[wave:true]" {
		t.Errorf("got %v, %v from\n%s", got, err, page)
	}
}
