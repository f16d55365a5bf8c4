package lab

import (
	"context"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/node"
	"rotator/integration/lab/report"
)

// placedPod is what the lab remembers of a pod that has a node.
type placedPod struct {
	namespace, name, node string
	kind, workload        string
	evicted, counted      bool
}

// watchPods counts how pods end. It also deletes the pods of terminated instances,
// which Kubernetes would do only after a minute under one controller manager.
func (l *lab) watchPods(ctx context.Context) {
	var mu sync.Mutex
	pods := map[types.UID]placedPod{}
	l.tasks.Go(func() {
		follow.Objects(ctx, l.admin.CoreV1().Pods(""), "spec.nodeName!=",
			func(pod *corev1.Pod) {
				mu.Lock()
				defer mu.Unlock()
				placed := newPlacedPod(pod)
				placed.counted = pods[pod.UID].counted
				if pod.DeletionTimestamp != nil {
					l.countEnd(&placed)
				}
				pods[pod.UID] = placed
			},
			func(uid types.UID) {
				mu.Lock()
				defer mu.Unlock()
				placed := pods[uid]
				l.countEnd(&placed)
				delete(pods, uid)
			})
	})
	for follow.Sleep(ctx, follow.Pace) {
		orphans := map[types.UID]placedPod{}
		mu.Lock()
		for uid, pod := range pods {
			if l.isOrphan(pod) {
				orphans[uid] = pod
			}
		}
		mu.Unlock()
		for uid, pod := range orphans {
			_ = l.admin.CoreV1().Pods(pod.namespace).Delete(ctx, pod.name, node.AtOnce(uid)) // the next pass tries again
		}
	}
}

func (l *lab) isOrphan(pod placedPod) bool {
	_, terminated := l.fleet.terminated.Load(pod.node)
	return terminated
}

func newPlacedPod(pod *corev1.Pod) placedPod {
	placed := placedPod{namespace: pod.Namespace, name: pod.Name, node: pod.Spec.NodeName, kind: "Pod", workload: pod.Name}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		placed.kind, placed.workload = owner.Kind, owner.Name
		// A ReplicaSet's name is its Deployment's and the hash of the pod template.
		if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			placed.kind, placed.workload = "Deployment", deployment
		}
	}
	placed.evicted = slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
	})
	return placed
}

// countEnd counts a pod once, at the first sign that it is ending.
func (l *lab) countEnd(pod *placedPod) {
	isMirror := pod.kind == "Node"
	if isMirror || pod.counted {
		return
	}
	pod.counted = true
	l.meter.Workload(pod.namespace+"/"+pod.workload, func(w *report.Workload) {
		w.Kind = pod.kind
		switch {
		case pod.evicted:
			w.Evictions++
		case l.isOrphan(*pod):
			w.Lost++
		default:
			w.Deletions++
		}
	})
}

// watchTokenSecrets notes the moment of each reissue.
func (l *lab) watchTokenSecrets(ctx context.Context) {
	follow.Objects(ctx, l.admin.CoreV1().Secrets(""), "type="+string(corev1.SecretTypeServiceAccountToken),
		func(secret *corev1.Secret) {
			l.meter.SecretHolds(secret.Namespace+"/"+secret.Name, report.DigestOf(secret.Data[corev1.ServiceAccountTokenKey]))
		},
		func(types.UID) {})
}
