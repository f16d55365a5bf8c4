package workloads

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"rotator/integration/lab/labtest"
)

const rotatorImage = "localhost/rotator:test"

// listener logs what it reads from /db/a each time that it is told, in each of three ways.
const listener = `
mkdir -p /tmp/www/cgi-bin
printf '#!/bin/sh\necho "post $(cat /db/a)" >&2; echo\n' > /tmp/www/cgi-bin/reload
chmod +x /tmp/www/cgi-bin/reload
httpd -f -p 127.0.0.1:8080 -h /tmp/www &
trap 'echo "signal $(cat /db/a)"' HUP
echo $$$$ > /shared/pid # Kubernetes halves the dollars
while true; do
  for notice in /shared/changed-*; do
    if [ -f $notice ]; then echo "file $(cat /db/a)"; rm $notice; fi
  done
  sleep 0.05
done`

func TestOnARealKubelet(t *testing.T) {
	c := startCluster(t, labtest.Options{Nodes: 1, Kubelets: true, Images: pairs{rotatorImage: labtest.Binary(t, "rotator")}})
	system := c.newSpace(t, "rotator", pairs{"pod-security.kubernetes.io/enforce": "restricted"})
	// The lab has no Services, so the API server cannot reach the webhook: writes must go through regardless.
	output(t, exec.Command(helm(t), "install", "rotator", chart, "--kubeconfig", c.lab.Dir.AdminKubeconfig(), "--namespace", system.name,
		"--set", "image.repository=localhost/rotator,image.tag=test,image.pullPolicy=Never,replicas=1,webhook.enabled=true", "--wait", "--timeout=2m"))

	t.Run("following a volume", func(t *testing.T) {
		programIsTold(c.newSpace(t, "follow", nil), "--follow=/db", "secret: {secretName: db}")
	})
	t.Run("watching the API", func(t *testing.T) {
		programIsTold(c.newSpace(t, "watch", nil), "--from=secret/db, --dir=/db", "emptyDir: {medium: Memory}")
	})
	t.Run("a bad value", func(t *testing.T) { badValueStalls(c.newSpace(t, "bad-value", nil)) })
	t.Run("a snapshot under a subPath", func(t *testing.T) { pinnedSubPathStarts(c.newSpace(t, "subpath", nil)) })
}

func programIsTold(s *space, source, volume string) {
	s.account("sidecar", `{apiGroups: [""], resources: [secrets], resourceNames: [db], verbs: [list, watch]}`)
	s.secret("db", pairs{"a": "0", "b": "0"})
	const mounts = "volumeMounts: [{name: db, mountPath: /db}, {name: shared, mountPath: /shared}]"
	sidecar := fmt.Sprintf(`{name: sync, image: %q, imagePullPolicy: Never, restartPolicy: Always, %s,
		startupProbe: {exec: {command: [test, -f, /db/a]}, periodSeconds: 1, failureThreshold: 60},
		args: [sync, %s, --keys=a, --notify-dir=/shared, --post=8080/cgi-bin/reload, --signal=HUP, --pid-file=/shared/pid]}`, rotatorImage, mounts, source)
	api := app{
		Name: "api", Image: rotatorImage, Replicas: 1, Annotations: pairs{"rotator/on-change": "notify"},
		Container: fmt.Sprintf("command: [sh, -c, %q], %s, readinessProbe: {exec: {command: [test, -f, /shared/pid]}, periodSeconds: 1}", listener, mounts),
		Pod: fmt.Sprintf("shareProcessNamespace: true, serviceAccountName: sidecar, initContainers: [%s], volumes: [{name: db, %s}, {name: shared, emptyDir: {}}]",
			strings.ReplaceAll(sidecar, "\n\t\t", " "), volume),
	}
	s.create(strings.Replace(api.manifest(), "automountServiceAccountToken: false,", "", 1))
	s.awaitRecords(api)
	pod := s.awaitPods("api", 1)[0]

	const ways = 3 // of being told: a file, a POST and a signal
	var delays []time.Duration
	for round := 1; round <= 5; round++ {
		s.set("db", "b", fmt.Sprint(round)) // not a chosen key
		time.Sleep(1500 * time.Millisecond)
		changed := time.Now()
		s.set("db", "a", fmt.Sprint(round))
		var lines []logLine
		eventually(s.t, "notices", ways*round, func() int { lines = s.logOf(pod); return len(lines) })
		var told []string
		for _, line := range lines[ways*(round-1):] {
			told = append(told, strings.ReplaceAll(line.text, secretMark, ""))
		}
		slices.Sort(told)
		expect(s.t, "what the program read", fmt.Sprintf("[file %d post %[1]d signal %[1]d]", round), fmt.Sprint(told))
		delays = append(delays, lines[len(lines)-1].at.Sub(changed).Round(time.Millisecond))
	}
	slices.Sort(delays)
	s.t.Logf("from a change to the last of its three notices: %v", delays)
	expect(s.t, "told within 2 s each time", true, slices.Max(delays) < 2*time.Second)

	after := s.awaitPods("api", 1)[0]
	expect(s.t, "the pod", pod.UID, after.UID)
	expect(s.t, "restarts", 0, after.Status.ContainerStatuses[0].RestartCount+after.Status.InitContainerStatuses[0].RestartCount)
}

func badValueStalls(s *space) {
	s.secret("db", pairs{"a": "good"})
	s.deploy(app{Name: "api", Image: rotatorImage, Replicas: 1, Annotations: pinsDB, Container: envKey("db", "a") +
		`, command: [sh, -c, "echo $VALUE; exec sleep 3600"], readinessProbe: {exec: {command: [sh, -c, "env | grep -q good"]}, periodSeconds: 1}`})
	pods := func() string {
		var states []string
		for _, pod := range s.pods("api") {
			for _, line := range s.logOf(pod) {
				pinned := pod.Spec.Containers[0].Env[0].ValueFrom.SecretKeyRef.Name != "db"
				states = append(states, fmt.Sprintf("%s,pinned=%t,ready=%t", strings.TrimPrefix(line.text, secretMark), pinned, isReady(pod)))
			}
		}
		slices.Sort(states)
		return strings.Join(states, " ")
	}
	const good, bad = "good,pinned=true,ready=true", "bad,pinned=true,ready=false "
	eventually(s.t, "pods", good, pods)
	s.set("db", "a", "bad")
	eventually(s.t, "pods", bad+good, pods)
	s.delete(&slices.DeleteFunc(s.pods("api"), func(pod corev1.Pod) bool { return !isReady(pod) })[0])
	eventually(s.t, "pods after the good one was deleted", bad+good, pods)
	s.kubectl("", "rollout", "undo", "deployment/api")
	eventually(s.t, "pods after the undo", good, pods)
	s.expectRollouts("api:3")
}

// The kubelet wants every item of a volume, even one that no container mounts.
func pinnedSubPathStarts(s *space) {
	s.secret("db", pairs{"a": "1", "b": "1"})
	s.deploy(app{
		Name: "api", Image: rotatorImage, Replicas: 1, Annotations: pinsDB,
		Container: `command: [sleep, "3600"], volumeMounts: [{name: db, mountPath: /a, subPath: a}]`,
		Pod:       "volumes: [{name: db, secret: {secretName: db, items: [{key: a, path: a}, {key: b, path: b}]}}]",
	})
	eventually(s.t, "a pinned pod is ready", true, func() bool {
		return slices.ContainsFunc(s.pods("api"), func(pod corev1.Pod) bool { return isReady(pod) && pod.Spec.Volumes[0].Secret.SecretName != "db" })
	})
}

type logLine struct {
	at   time.Time
	text string
}

// logOf returns nothing for a container that has not started.
func (s *space) logOf(pod corev1.Pod) (lines []logLine) {
	options := &corev1.PodLogOptions{Container: "main", Timestamps: true}
	log, _ := s.lab.Kube.CoreV1().Pods(s.name).GetLogs(pod.Name, options).DoRaw(s.t.Context())
	for line := range strings.Lines(string(log)) {
		stamp, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			lines = append(lines, logLine{at, text})
		}
	}
	return lines
}
