package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/node"
	"rotator/internal/report"
)

// A pod whose Secret is missing is scheduled and never starts.
const shop = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network}
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}}
    spec:
      priorityClassName: system-node-critical
      containers: [{name: main, image: localhost/app:1}]
      volumes: [{name: config, secret: {secretName: network}}]
---
apiVersion: v1
kind: Service
metadata: {name: ingress}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: network}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: main, image: localhost/app:1}]
      volumes: [{name: config, secret: {secretName: api}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: import}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {app: import}, annotations: {karpenter.sh/do-not-disrupt: "true"}}
    spec: {restartPolicy: Never, containers: [{name: main, image: localhost/app:1}]}
---
apiVersion: v1
kind: Namespace
metadata: {name: frozen}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: none, namespace: frozen}
spec: {hard: {configmaps: "0"}}
`

const obstacles = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: closed}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: api}}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: sealed, annotations: {kubernetes.io/service-account.name: default}}
`

// attachedVolume takes a Node's name.
const attachedVolume = `
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: data}
spec: {attacher: ebs.csi.aws.com, nodeName: %s, source: {persistentVolumeName: data}}
`

// cutOff takes the name of the one Node that may still report. To Kubernetes, stale DNS for the API looks the same.
const cutOff = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cut-off}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["", coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [nodes, nodes/status, leases]}]
  validations:
  - expression: "!request.userInfo.username.startsWith('system:node:') || request.userInfo.username == 'system:node:%s'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cut-off}
spec: {policyName: cut-off, validationActions: [Deny]}
`

const rotateCA = "rotate --yes --only kubernetes-ca --node-rolls 2 --max-surge 50% --balancer-delay 1s"

// One rotation meets each sickness in turn, and goes on once it is healed.
func TestASickCluster(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 3, NoWorkloads: true})
	l.MustRun("kubectl", "create", "secret", "generic", "network")
	l.MustRun("kubectl", "create", "secret", "generic", "api")
	apply(t, l, shop)
	for app, count := range map[string]int{"network": 3, "api": 3, "import": 1} {
		awaitReady(t, l, app, count)
	}
	// The lab runs no quota controller, which would write this.
	l.MustRun("kubectl", "-n", "frozen", "patch", "quota/none", "--subresource=status", "--patch", `{"status":{"hard":{"configmaps":"0"},"used":{"configmaps":"0"}}}`)
	l.Eventually(time.Minute, func() error {
		if l.Run("kubectl", "-n", "frozen", "create", "configmap", "probe", "--dry-run=server").ExitCode == 0 {
			return errors.New("the quota is not in force")
		}
		return nil
	})

	l.MustRun("kubectl", "-n", "frozen", "delete", "configmap", "kube-root-ca.crt", "--ignore-not-found")

	foreseesObstacles(t, l)
	stopsAtABrokenCanary(t, l)
	keepsTheImpliedBudget(t, l)
	waitsForTheJobAndTheVolume(t, l)
	pausesOnlyOutsideThePromotion(t, l)
	sparesNodesThatAreCutOff(t, l)
}

func foreseesObstacles(t *testing.T, l *labtest.Lab) {
	apply(t, l, obstacles)
	l.MustRun("kubectl", "wait", "--for=jsonpath={.data.token}", "secret/sealed", "--timeout=1m")
	l.MustRun("kubectl", "patch", "secret/sealed", "--patch", `{"immutable":true}`)
	l.MustRun("kubectl", "label", "namespace/default", "pod-security.kubernetes.io/enforce=restricted")
	var plan report.Plan
	if err := json.Unmarshal([]byte(expectExit(t, l, exitDone, "rotate --node-rolls 2 -o json").Stdout), &plan); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, finding := range plan.Findings {
		if len(finding.Subjects) > 0 {
			got = append(got, fmt.Sprint(finding.Code, " in ", finding.Phase, ": ", len(finding.Subjects)))
		}
	}
	if want := []string{"closed-budget in stage: 3", "running-jobs in stage: 1", "do-not-evict in stage: 1", "write-refused in stage: 3"}; !slices.Equal(got, want) {
		t.Errorf("the findings are %q, want %q:\n%+v", got, want, plan.Findings)
	}
	expectExit(t, l, exitRefused, "rotate --strict", "default/sealed", "immutable", "making a replacement for the pod default/api", "PodSecurity")
	expectExit(t, l, exitRefused, "rotate --strict --yes", "default/closed")
	if state := statusOf(t, l).State; state != report.NeverRotated {
		t.Errorf("after a strict refusal the rotation is %s", state)
	}
	l.MustRun("kubectl", "delete", "pdb/closed", "secret/sealed")
	l.MustRun("kubectl", "label", "namespace/default", "pod-security.kubernetes.io/enforce-")
}

func stopsAtABrokenCanary(t *testing.T, l *labtest.Lab) {
	l.MustRun("kubectl", "delete", "secret/network")
	// A master takes longer than the impatient runs below would wait.
	first := startRotator(t, l, strings.Fields(rotateCA)...)
	first.await("stage", "launching replacements")
	first.signal(syscall.SIGINT)
	first.exitCode()

	stopsFor(t, l, exitFailed, "has no ready pod of DaemonSet default/network")
	if replaced := l.Report().Replaced; replaced.Nodes != 0 {
		t.Fatalf("replaced %+v past a canary with no network plugin", replaced)
	}
}

func keepsTheImpliedBudget(t *testing.T, l *labtest.Lab) {
	l.MustRun("kubectl", "delete", "secret/api")
	l.MustRun("kubectl", "create", "secret", "generic", "network")
	for range 2 {
		stopsFor(t, l, exitFailed, "Deployment default/api has 2 of 3 ready")
	}
	if ready := readyPods(t, l, "api"); len(ready) != 2 {
		t.Fatalf("%d of 3 replicas are ready", len(ready))
	}
	l.MustRun("kubectl", "create", "secret", "generic", "api")
	awaitReady(t, l, "api", 3)
}

func waitsForTheJobAndTheVolume(t *testing.T, l *labtest.Lab) {
	expectExit(t, l, exitRefused, rotateCA+" --wait-for-jobs 2s", "a running Job", "default/import", "--wait-for-jobs")
	job := readyPods(t, l, "import")
	if len(job) != 1 {
		t.Fatal("the Job was evicted")
	}
	home := must(l.Kube.CoreV1().Nodes().Get(t.Context(), job[0].Spec.NodeName, metav1.GetOptions{}))(t)
	if home.Spec.Unschedulable || metav1.HasLabel(home.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		t.Error("the stop left the Job's node out of service")
	}

	apply(t, l, fmt.Sprintf(attachedVolume, home.Name))
	l.MustRun("kubectl", "patch", "pod/"+job[0].Name, "--subresource=status", "--patch", `{"status":{"phase":"Succeeded"}}`)
	stopsFor(t, l, exitFailed, "1 volume to be detached from "+home.Name)
	l.MustRun("kubectl", "delete", "volumeattachment/data")
	expectExit(t, l, exitDone, rotateCA+" --until stage")
	if got := l.Report(); got.Replaced.Nodes != 3 || got.AuthFailures != 0 {
		t.Errorf("replaced %+v, with the failures %+v", got.Replaced, got.Failures)
	}
}

// Each run has a little longer than the last, so that one's time ends inside the promotion.
func pausesOnlyOutsideThePromotion(t *testing.T, l *labtest.Lab) {
	for seconds := 1; ; seconds++ {
		run := l.Run("rotator", strings.Fields(fmt.Sprintf("%s --timeout %ds", rotateCA, seconds))...)
		promote := statusOf(t, l).Phases[1]
		if run.ExitCode != exitPaused || promote.State == report.PhaseStarted {
			t.Fatalf("it exited with %d, and %s is %s:\n%s", run.ExitCode, promote.Name, promote.State, run.Stderr)
		}
		if promote.State == report.PhaseDone {
			if !strings.Contains(run.Stderr, "going on past --timeout") {
				t.Errorf("it outlasted its timeout in silence:\n%s", run.Stderr)
			}
			return
		}
	}
}

func sparesNodesThatAreCutOff(t *testing.T, l *labtest.Lab) {
	master := must(l.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{}))(t).Items[0].Spec.NodeName
	// The promotion has outdated the operator's kubeconfig.
	l.MustRun("kubectl", "--kubeconfig", l.Dir.AdminKubeconfig(), "apply", "-f", tempFile(t, fmt.Sprintf(cutOff, master)))
	l.Eventually(3*time.Minute, func() error {
		nodes := must(l.Kube.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items
		if ready := slices.DeleteFunc(nodes, func(each corev1.Node) bool { return !node.IsReady(&each) }); len(ready) != 1 {
			return fmt.Errorf("%d Nodes are ready", len(ready))
		}
		return nil
	})
	before := l.Report().Replaced
	expectExit(t, l, exitRefused, rotateCA+" --wait-timeout 5s", "3 nodes are failing together", "common cause")
	expectReplaced(t, l, before)
}

// stopsFor runs with little patience until that is what it stops for. A slow boot may use the patience up first.
func stopsFor(t *testing.T, l *labtest.Lab, code int, cause string) {
	t.Helper()
	l.Eventually(4*time.Minute, func() error {
		run := l.Run("rotator", strings.Fields(rotateCA+" --wait-timeout 6s")...)
		_, failure, _ := strings.Cut(strings.Join(strings.Fields(run.Stderr), " "), "rotator: ")
		if run.ExitCode == exitDone {
			t.Fatalf("it did not stop for %q:\n%s", cause, run.Stderr)
		}
		if run.ExitCode != code || !strings.Contains(failure, cause) {
			return fmt.Errorf("it exited with %d, and not for %q:\n%s", run.ExitCode, cause, run.Stderr)
		}
		return nil
	})
}

func readyPods(t *testing.T, l *labtest.Lab, app string) []corev1.Pod {
	pods := must(l.Kube.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app}))(t).Items
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !node.IsPodReady(&pod) || pod.DeletionTimestamp != nil })
}

func awaitReady(t *testing.T, l *labtest.Lab, app string, count int) {
	t.Helper()
	l.Eventually(2*time.Minute, func() error {
		if ready := len(readyPods(t, l, app)); ready != count {
			return fmt.Errorf("%d pods of %s are ready, want %d", ready, app, count)
		}
		return nil
	})
}
