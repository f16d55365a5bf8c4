package integration

import (
	"fmt"
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/integration/lab/labtest"
	"rotator/internal/kube"
)

// patchPods has the pods of the DaemonSet that patches kubelets, by node.
func patchPods(t *testing.T, l *labtest.Lab) map[string]types.UID {
	pods := map[string]types.UID{}
	for _, pod := range must(l.Kube.CoreV1().Pods(kube.KubeletPatchSet.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: kube.PatchLabel}))(t).Items {
		pods[pod.Spec.NodeName] = pod.UID
	}
	return pods
}

func TestThePatchStaysOnOldNodesAloneUntilARollback(t *testing.T) {
	l := labtest.Start(t, labtest.Options{Masters: 1, Nodes: 2, NoWorkloads: true})
	const rotate = "rotate --yes --only kubernetes-ca"
	expectExit(t, l, exitDone, rotate+" --until promote")
	onOldNodes := patchPods(t, l)

	expectExit(t, l, exitPaused, rotate+" --hold-group nodes-us-east-1b", "held back")

	running := runningNodes(l)
	maps.DeleteFunc(onOldNodes, func(node string, _ types.UID) bool { return !running[node] })
	l.Eventually(time.Minute, func() error {
		if now := patchPods(t, l); len(running) != 2 || len(now) != 1 || !maps.Equal(now, onOldNodes) {
			return fmt.Errorf("the nodes %v have the pods %v, not %v", running, now, onOldNodes)
		}
		return nil
	})

	expectExit(t, l, exitDone, "rollback --yes", "deleted the "+kube.KubeletPatchSet.Title())

	expectNothingLeftOfTheBridge(t, l)
}
