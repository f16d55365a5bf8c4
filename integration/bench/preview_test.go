package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rotator/integration/lab/labtest"
	"rotator/internal/report"
	"rotator/internal/wait"
)

const (
	previewNodes = 1000
	podsPerNode  = 30
)

func BenchmarkPreview(b *testing.B) {
	l := labtest.Start(b, labtest.Options{NoWorkloads: true})
	populate(b, l)
	kops := timeKops(b, l)

	var plan report.Plan
	var output bytes.Buffer
	rotate := l.Command("rotator", "rotate", "--kops", kops.path, "-o", "json")
	rotate.Stdout = &output
	ours, ourMemory := measure(b, rotate)
	ours -= kops.spent()
	if err := json.Unmarshal(output.Bytes(), &plan); err != nil || len(plan.Pods) < previewNodes*podsPerNode {
		b.Fatalf("the plan lists %d pods: %v", len(plan.Pods), err)
	}
	theirs, theirMemory := measure(b, l.Command("kubectl", "get", "pods", "-A", "-o", "json"))

	b.ReportMetric(ours.Seconds(), "rotator-s")
	atMost(b, ourMemory, 200, "rotator-MiB")
	b.ReportMetric(theirs.Seconds(), "kubectl-s")
	b.ReportMetric(theirMemory, "kubectl-MiB")
	atLeast(b, theirs.Seconds()/ours.Seconds(), 1, "times-faster")
}

func measure(b *testing.B, command *exec.Cmd) (took time.Duration, peakMiB float64) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	began := time.Now()
	if err := command.Run(); err != nil {
		b.Fatalf("%s: %v\n%s", command.Path, err, &stderr)
	}
	return time.Since(began), float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

// populate adds Nodes and pods as objects only: nothing runs them.
func populate(b *testing.B, l *labtest.Lab) {
	config := rest.CopyConfig(l.Admin)
	config.QPS, config.ContentType = -1, "application/vnd.kubernetes.protobuf"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		b.Fatal(err)
	}
	core, names := client.CoreV1(), make([]string, previewNodes)
	for i := range names {
		names[i] = fmt.Sprintf("node-%04d", i)
	}
	// An owner that no controller acts on, and that keeps the garbage collector away.
	owner, err := core.ConfigMaps("default").Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	if err != nil {
		b.Fatal(err)
	}
	err = wait.Each(b.Context(), names, func(name string) error {
		_, err := core.Nodes().Create(b.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		for i := 0; i < podsPerNode && err == nil; i++ {
			_, err = core.Pods("default").Create(b.Context(), &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: fmt.Sprintf("%s-%02d", name, i), Labels: map[string]string{"app": "filler"},
					OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))},
				},
				Spec: corev1.PodSpec{
					NodeName: name, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
					Containers: []corev1.Container{{Name: "main", Image: "localhost/filler:1"}},
				},
			}, metav1.CreateOptions{})
		}
		return err
	})
	if err != nil {
		b.Fatal(err)
	}
}
