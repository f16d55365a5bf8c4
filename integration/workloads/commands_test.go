package workloads

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// account makes a service account with these rules in the namespace, and returns its kubeconfig.
func (s *space) account(name, rules string) string {
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	s.create(
		fmt.Sprintf("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: %s}", name),
		fmt.Sprintf("%s\nkind: Role\nmetadata: {name: %s}\nrules: [%s]", rbac, name, rules),
		fmt.Sprintf("%s\nkind: RoleBinding\nmetadata: {name: %s}\nroleRef: {kind: Role, name: %[2]s}\nsubjects: [{kind: ServiceAccount, name: %[2]s}]", rbac, name))
	return s.kubeconfigOf(name)
}

// consumers returns each consumer's state and restart, as in "api=stale,planned", and the exit code.
func (s *space) consumers(kubeconfig string, args ...string) string {
	s.t.Helper()
	command := exec.Command(s.rotator, append([]string{"consumers", "--kubeconfig", kubeconfig, "-n", s.name, "-o", "json"}, args...)...)
	var stderr bytes.Buffer
	command.Env, command.Stderr = []string{}, &stderr
	stdout, _ := command.Output()
	var result struct {
		Version   int
		Consumers []struct{ Name, State, Restart string }
	}
	if err := json.Unmarshal(stdout, &result); err != nil || result.Version != 1 || strings.Contains(string(stdout)+stderr.String(), secretMark) {
		s.t.Fatalf("%v\n%s%s", err, stdout, &stderr)
	}
	var summary string
	for _, consumer := range result.Consumers {
		summary += strings.TrimSuffix(consumer.Name+"="+consumer.State+","+consumer.Restart, ",") + " "
	}
	return fmt.Sprint(summary, "exit ", command.ProcessState.ExitCode())
}

func pipelineWithoutController(s *space) {
	const view = `{apiGroups: [apps, batch, ""], resources: [deployments, statefulsets, daemonsets, cronjobs, pods], verbs: [get, list]}`
	viewer := s.account("viewer", view)
	pipeline := s.account("pipeline", view+
		`, {apiGroups: [apps], resources: [deployments], verbs: [patch]}, {apiGroups: [""], resources: [secrets, pods/eviction], verbs: [get, create]}`)
	s.secret("db", pairs{"a": "1", "b": "1"})
	time.Sleep(1100 * time.Millisecond) // the API server's times are whole seconds
	s.create(app{Name: "api", Replicas: 1, Container: envKey("db", "a")}.manifest(),
		app{Name: "gitops", Replicas: 1, Annotations: pairs{"rotator/on-change": "evict"}, Container: envKey("db", "a")}.manifest(),
		app{Name: "pull", Pod: "imagePullSecrets: [{name: db}]"}.manifest(),
		app{Name: "web", Replicas: 1, Container: envKey("db", "b")}.manifest(),
		"apiVersion: v1\nkind: Pod\nmetadata: {name: bare, labels: {app: bare}}\nspec: {automountServiceAccountToken: false, containers: [{name: main, image: x, "+envKey("db", "a")+"}]}")
	api, gitops := s.awaitPods("api", 1), s.awaitPods("gitops", 1)
	run := func(want string, flags ...string) {
		s.t.Helper()
		expect(s.t, fmt.Sprint(flags), want, s.consumers(pipeline, append(flags, "secret/db/a")...))
	}
	run("api=current gitops=current pull=unaffected bare=current exit 0")

	s.set("db", "a", "2")
	run("api=unknown,planned gitops=unknown,planned pull=unaffected bare=unknown exit 0", "--restart")
	expect(s.t, "writes of a dry run", "", s.rollouts()+s.record("api"))
	run("api=current,done gitops=current,done pull=unaffected bare=unknown exit 0", "--restart", "--yes")
	expect(s.t, "old pods", 0, s.survivors(api)+s.survivors(gitops))
	s.set("db", "b", "2")
	run("api=current gitops=current pull=unaffected bare=unknown exit 0", "--restart", "--yes")
	expect(s.t, "rollouts", "api:1", s.rollouts())
	expect(s.t, "for one who cannot read it", "api=unknown gitops=unknown pull=unaffected bare=unknown exit 0", s.consumers(viewer, "secret/db/a"))

	s.set("db", "a", "3")
	run("api=stale gitops=stale pull=unaffected bare=unknown exit 0")
	s.patch(&corev1.Secret{ObjectMeta: s.meta("db")}, `{"data": {"a": null}}`)
	run("api=stale,failed gitops=stale,planned pull=unaffected bare=unknown exit 3", "--restart", "--yes", "--max-rollouts=1")
	expect(s.t, "a misspelled name", "exit 3", s.consumers(pipeline, "secret/bd", "--restart", "--yes"))

	// A run that gives up is resumed by the next, with no second rollout.
	s.create(app{Name: "slow", Labels: pairs{"pace": "slow"}, Replicas: 1, Container: "envFrom: [{secretRef: {name: db}}]", Pod: byHand}.manifest())
	slow := []string{"secret/db", "-l", "pace=slow", "--restart", "--yes", "--timeout=1s"}
	expect(s.t, "a slow rollout", "slow=rolling,failed exit 1", s.consumers(pipeline, slow...))
	eventually(s.t, "its retry", "slow=current exit 0", func() string { s.makeReady("slow", nil); return s.consumers(pipeline, slow...) })
	expect(s.t, "rollouts", "api:1 slow:1", s.rollouts())
}

func consumersBesideAController(s *space) {
	s.secret("db", pairs{"a": "1"})
	s.deploy(app{Name: "live", Annotations: pairs{"rotator/on-change": "none"}, Container: envKey("db", "a")},
		app{Name: "pinned", Annotations: pairs{"rotator/on-change": "none", "rotator/snapshot": "*"}, Container: envKey("db", "a")},
		app{Name: "watcher", Annotations: pairs{"rotator/watch": "secret/db"}})
	admin := s.lab.Dir.AdminKubeconfig()
	expect(s.t, "at first", "live=current pinned=current watcher=current exit 0", s.consumers(admin, "secret/db"))
	s.set("db", "a", "2")
	s.expectRollouts("pinned:1 watcher:1")
	// The watcher is rolling until its Deployment's controller has caught up.
	eventually(s.t, "after a change", "live=stale pinned=stale watcher=current exit 0", func() string { return s.consumers(admin, "secret/db") })
	expect(s.t, "a restart", "live=current,done pinned=current,done watcher=current exit 0", s.consumers(admin, "secret/db", "--restart", "--yes"))
	s.expectRollouts("live:1 pinned:2 watcher:1")
	expect(s.t, "the pinned value", "2", s.templateValue("pinned"))
}

func consumersBesideAControllerWithoutSecrets(s *space) {
	s.installHere("scope.ignoreKind=secrets").start()
	s.create(behaviour{name: "db"}.manifests(false)[:2]...)
	s.deploy(app{Name: "api", Annotations: pairs{"rotator/on-change": "none"}, Container: strings.ReplaceAll(byBoth.container, "$", "db")})
	run := func(want string, flags ...string) {
		s.t.Helper()
		expect(s.t, fmt.Sprint(flags), want, s.consumers(s.lab.Dir.AdminKubeconfig(), append(flags, "configmap/db")...))
	}
	run("api=current exit 0")
	editConfigMap(s, "db")
	run("api=stale exit 0")
	run("api=current,done exit 0", "--restart", "--yes")
	run("api=current exit 0", "--restart", "--yes")
	expect(s.t, "rollouts", "api:1", s.rollouts())
	expect(s.t, "a Secret's digest under a key that anyone can derive", false, strings.Contains(s.record("api"), "secret/"))
	expect(s.t, "Secrets", "secret/db\n", s.kubectl("", "get", "secrets", "-o=name"))

	deleteSecret(s, "db")
	s.patch(&corev1.ConfigMap{ObjectMeta: s.meta("db")}, `{"data": {"a": "3"}}`)
	run("api=stale,failed exit 3", "--restart", "--yes")
}

func syncThroughTheAPI(s *space) {
	kubeconfig := s.account("sidecar", `{apiGroups: [""], resources: [secrets], resourceNames: [db], verbs: [list, watch]}`)
	s.secret("db", pairs{"a": "1", "b": "1"})
	dir, seen := s.t.TempDir(), filepath.Join(s.t.TempDir(), "seen")
	read := func(path string) func() string {
		return func() string {
			content, _ := os.ReadFile(path)
			return strings.ReplaceAll(string(content), secretMark, "")
		}
	}
	output(s.t, exec.Command(s.rotator, "sync", "--kubeconfig", kubeconfig, "--from", "secret/db", "--dir", dir, "--once"))
	expect(s.t, "the file after --once", "1", read(filepath.Join(dir, "a"))())

	program := fmt.Sprintf(`trap "exit 0" TERM; echo "$a $b" >> %s; sleep 600 & wait`, seen)
	sidecar := startProcess(s.t, []string{"KUBECONFIG=" + kubeconfig, "PATH=" + os.Getenv("PATH")}, s.rotator, "sync", "--from", "secret/db", "--dir", dir, "--keys", "a", "--env", "--restart", "--", "/bin/sh", "-c", program)
	eventually(s.t, "the child's starts", "1 1\n", read(seen))
	s.set("db", "b", "2")
	eventually(s.t, "the other key's file", "2", read(filepath.Join(dir, "b")))
	s.set("db", "a", "2")
	eventually(s.t, "the child's starts", "1 1\n2 2\n", read(seen))
	must(s.t, sidecar.command.Process.Signal(syscall.SIGTERM))
	_ = sidecar.command.Wait()
	expect(s.t, "the exit code", 0, sidecar.command.ProcessState.ExitCode())
	expect(s.t, "a value in the log", false, strings.Contains(sidecar.log(), secretMark))
}
