package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/images"
	"rotator/integration/lab/master"
	"rotator/integration/lab/node"
)

//go:embed workloads.yaml.tmpl
var workloadsTemplate string

// kOps binds this role too, so that `kubectl logs` and `exec` work.
const kubeletAPIBinding = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kops:system:kubelet-api-admin"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubelet-api}
---
`

// samples fills in the workloads' template.
type samples struct{ Options }

// Replicas is the size of the Deployment that grows with the cluster.
func (s samples) Replicas() int { return max(2, s.Nodes) }

type samplePod struct {
	Name, Image string
	OnMasters   bool
}

// Pod describes the pods of one workload.
func (s samples) Pod(name string) samplePod {
	return samplePod{Name: name, Image: images.Client, OnMasters: name == "agent" || s.Nodes == 0}
}

// pods is how many pods a ready cluster has.
func (s samples) pods() int {
	static := s.Masters * len(master.StaticPods)
	if s.Real {
		const etcds, controller, proxy = 2, 1, 1
		static += s.Masters*(etcds+controller+proxy) + s.Nodes*proxy
	}
	if s.NoWorkloads {
		return static
	}
	const tokenSecret, noToken, stateful, ingress, counter = 1, 1, 2, 2, 1
	agents := s.Masters + s.Nodes
	pods := static + s.Replicas() + tokenSecret + noToken + stateful + agents
	if s.Real {
		pods += ingress + counter
	}
	return pods
}

// populate waits for the Nodes, so that pods spread over all of them, then starts the workloads and waits for those.
func (l *lab) populate(ctx context.Context) error {
	if l.Real {
		if err := follow.Retry(ctx, follow.Pace, func() error { return l.installAddons(ctx) }); err != nil {
			return errors.Join(err, l.checkNodes(ctx))
		}
	}
	if err := follow.Retry(ctx, follow.Pace/5, func() error { return l.checkNodes(ctx) }); err != nil {
		return err
	}
	var manifest strings.Builder
	if !l.Real {
		manifest.WriteString(kubeletAPIBinding)
	}
	if !l.NoWorkloads {
		if err := template.Must(template.New("workloads").Parse(workloadsTemplate)).Execute(&manifest, samples{l.Options}); err != nil {
			return err
		}
	}
	if manifest.Len() > 0 {
		if err := l.kubectl(ctx, "workloads.yaml", []byte(manifest.String()), "create"); err != nil {
			return err
		}
	}
	return follow.Retry(ctx, follow.Pace/2, func() error { return l.checkPods(ctx) })
}

// kubectl gives a manifest to a command, and keeps it in a file of that name.
func (l *lab) kubectl(ctx context.Context, name string, manifest []byte, command ...string) error {
	file := l.dir.path(workDir, name)
	if err := os.WriteFile(file, manifest, 0o600); err != nil {
		return err
	}
	return l.command(ctx, "kubectl", append(command, "--kubeconfig", l.dir.AdminKubeconfig(), "--validate=false", "-f", file)...)
}

func (l *lab) checkNodes(ctx context.Context) error {
	instances := l.meter.Report().Instances
	for _, instance := range instances {
		if instance.Ready.IsZero() {
			return fmt.Errorf("instance %s: %s", instance.ID, instance.Waiting)
		}
	}
	if len(instances) < l.Masters+l.Nodes {
		return fmt.Errorf("only %d instances are running", len(instances))
	}
	nodes, err := l.admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, n := range nodes.Items {
		if slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("the controller manager has not yet untainted %s", n.Name)
		}
	}
	// No pod with a token can start before the controller manager publishes the CA.
	_, err = l.admin.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	return err
}

func (l *lab) checkPods(ctx context.Context) error {
	pods, err := l.admin.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if !node.IsPodReady(&pod) {
			return fmt.Errorf("pod %s/%s is not Ready", pod.Namespace, pod.Name)
		}
	}
	if want := (samples{l.Options}).pods(); len(pods.Items) < want {
		return fmt.Errorf("only %d of %d pods exist", len(pods.Items), want)
	}
	return nil
}
