package workloads

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const csiVersion = "apiVersion: secrets-store.csi.x-k8s.io/v1"

var (
	rolloutKind = schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: "Rollout"}
	configKind  = schema.GroupVersionKind{Group: "apps.openshift.io", Version: "v1", Kind: "DeploymentConfig"}
	classKind   = schema.GroupVersionKind{Group: "secrets-store.csi.x-k8s.io", Version: "v1", Kind: "SecretProviderClass"}
	mountKind   = classKind.GroupVersion().WithKind("SecretProviderClassPodStatus")
)

// serve installs the real CRDs in a folder, or without one a stand-in that has no schema.
func (s *space) serve(kind schema.GroupVersionKind, plural, subresources, folder string) {
	text := fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
		spec: {group: %[2]s, scope: Namespaced, names: {kind: %s, plural: %[1]s}, versions: [{name: %[4]s, served: true, storage: true,
		subresources: {%s}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		plural, kind.Group, kind.Kind, kind.Version, subresources)
	text = strings.ReplaceAll(text, "\t", " ")
	paths, _ := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if folder == "" {
		s.t.Logf("the CRD of %s is a stand-in", plural)
	} else {
		text = ""
		for _, path := range paths {
			content, err := os.ReadFile(path)
			must(s.t, err)
			text += "\n---\n" + string(content)
		}
	}
	for _, crd := range decodeAll(s.t, text) {
		must(s.t, client.IgnoreAlreadyExists(s.api.Create(s.t.Context(), crd)))
	}
	eventually(s.t, plural+" are served", nil, func() error {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		return s.api.List(s.t.Context(), list, client.InNamespace(s.name))
	})
}

func (s *space) serveClasses() {
	s.serve(classKind, "secretproviderclasses", "", os.Getenv(csiVariable))
	s.serve(mountKind, "secretproviderclasspodstatuses", "", os.Getenv(csiVariable))
}

func (s *space) named(kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(s.name)
	object.SetName(name)
	return object
}

func (s *space) field(kind schema.GroupVersionKind, name string, path ...string) string {
	object := s.named(kind, name)
	must(s.t, s.api.Get(s.t.Context(), client.ObjectKeyFromObject(object), object))
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return fmt.Sprint(value)
}

// mountOf is what the CSI driver, which does not run here, writes for a pod.
func mountOf(class, pod, version string) string {
	return fmt.Sprintf("{%s, kind: SecretProviderClassPodStatus, metadata: {name: %s-%s}, status: {podName: %[2]s, mounted: true, "+
		"secretProviderClassName: %[3]s, objects: [{id: password, version: %q}]}}", csiVersion, pod, class, version)
}

func rotateClass(s *space, name string) {
	s.patch(s.named(mountKind, "first-"+name), `{"status": {"objects": [{"id": "password", "version": "2"}]}}`)
}

func mountClassAgain(s *space, name string) { s.create(mountOf(name, "second", "its-own")) }

// deploymentConfigs plays OpenShift's controller. OpenShift serves the kind from an API server of its own, and has no CRD for it.
func deploymentConfigs(s *space) {
	s.secret("db", pairs{"a": "1"})
	controller := s.installHere("scope.workloadTypes={deploymentconfigs}").start()
	s.settle()
	expect(s.t, "an error while the kind is absent", false, strings.Contains(controller.log(), "level=ERROR"))

	s.serve(configKind, "deploymentconfigs", "status: {}", "")
	s.watch(configKind.GroupVersion().WithResource("deploymentconfigs"))
	s.deploy(app{Kind: "DeploymentConfig", Name: "api", Replicas: 1, Annotations: reloaderAuto, Container: envKey("db", "a"), Spec: "triggers: [{type: ConfigChange}], test: false"},
		app{Kind: "DeploymentConfig", Name: "manual", Replicas: 1, Annotations: reloaderAuto, Container: envKey("db", "a")})
	s.set("db", "a", "2")
	s.expectRollouts("api:1 manual:1")
	expect(s.t, "a field that rotator does not know", "false", s.field(configKind, "api", "spec", "test"))
	expect(s.t, "delivering", true, s.delivering("api"))

	done := client.RawPatch(types.MergePatchType, []byte(`{"status": {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}}`))
	must(s.t, s.api.Status().Patch(s.t.Context(), s.named(configKind, "api"), done))
	must(s.t, s.api.Status().Patch(s.t.Context(), s.named(configKind, "manual"), done))
	s.awaitEvent("api", "Delivered", "secret/db/a")
	s.awaitEvent("manual", "Stalled", "no ConfigChange trigger")
}

func rolloutsOfEachStrategy(s *space) []app {
	crds := os.Getenv(argoVariable)
	if crds != "" {
		crds = filepath.Join(crds, "crds")
	}
	s.serve(rolloutKind, "rollouts", "status: {}", crds)
	s.watch(rolloutKind.GroupVersion().WithResource("rollouts"))
	s.secret("db", pairs{"a": "1"})
	var apps []app
	for name, annotations := range map[string]pairs{
		"rolls": reloaderAuto, "restarts": {rAuto: "true", "reloader.stakater.com/rollout-strategy": "restart"},
	} {
		apps = append(apps, app{Kind: "Rollout", Name: name, Replicas: 2, Annotations: annotations, Container: envKey("db", "a"), Spec: "strategy: {canary: {}}"})
		s.create(apps[len(apps)-1].manifest())
	}
	return apps
}

func expectEachStrategy(s *space) {
	eventually(s.t, "restartAt is set", true, func() bool { return s.field(rolloutKind, "restarts", "spec", "restartAt") != "<nil>" })
	eventually(s.t, "rollouts", "rolls:1", s.rollouts)
	expect(s.t, "restartAt of the other", "<nil>", s.field(rolloutKind, "rolls", "spec", "restartAt"))
}

// argoRollouts needs no controller of Argo's.
func argoRollouts(s *space) {
	apps := rolloutsOfEachStrategy(s)
	release := s.installHere("scope.workloadTypes={rollouts}")
	unasked := release.start("--leader-elect=false", "--ignored-workload-types=rollouts")
	s.settle()
	expect(s.t, "a record of an ignored kind", "", s.record("rolls"))
	unasked.kill()

	release.start()
	s.awaitRecords(apps...)
	s.set("db", "a", "2")
	expectEachStrategy(s)
	s.expectRollouts("rolls:1")
}

func argoRolloutsWithReloader(s *space) {
	program := pathIn(s.t, reloaderVariable)
	rolloutsOfEachStrategy(s)
	contender{name: "Reloader", program: program, peer: true, args: []string{"--is-Argo-Rollouts=true", "--namespaces=" + s.name}}.run(s, s.lab.Dir.AdminKubeconfig(), s.lab.Admin.Host)
	s.set("db", "a", "2")
	expectEachStrategy(s)
}

func realArgoRollouts(s *space) {
	program := filepath.Join(pathIn(s.t, argoVariable), "rollouts-controller")
	evicts := app{Kind: "Rollout", Name: "evicts", Replicas: 2, Annotations: pairs{"rotator/on-change": "evict"}, Container: envKey("db", "a"), Spec: "strategy: {canary: {}}"}
	apps := append(rolloutsOfEachStrategy(s), evicts)
	s.create(evicts.manifest())
	startIsolated(s.t, []string{s.lab.Admin.Host}, []string{"KUBECONFIG=" + s.lab.Dir.AdminKubeconfig(), "POD_NAMESPACE=" + s.name},
		program, "--namespaced", "--namespace="+s.name, "--leader-elect=false")
	s.installHere("scope.workloadTypes={rollouts}").start()
	s.awaitRecords(apps...)
	old := map[string][]corev1.Pod{}
	for _, a := range apps {
		old[a.Name] = s.awaitPods(a.Name, 2)
		eventually(s.t, a.Name, "Healthy", func() string { return s.field(rolloutKind, a.Name, "status", "phase") })
		expect(s.t, "revision at first sight", "1", s.field(rolloutKind, a.Name, "metadata", "annotations", "rollout.argoproj.io/revision"))
	}
	s.forgetRollouts() // Argo adds empty fields to a template when it first writes a Rollout
	s.set("db", "a", "2")
	expectEachStrategy(s)
	for _, a := range apps {
		s.awaitEvent(a.Name, "Delivered", "secret/db/a")
		expect(s.t, "old pods of "+a.Name, 0, s.survivors(old[a.Name]))
	}
	s.expectRollouts("rolls:1")
}
