package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Rehearsal is a write that a rotation makes, or that it waits for Kubernetes to make.
type Rehearsal struct {
	Write Write
	Ref
	Workload Workload // of a pod
}

// Write is a kind of Rehearsal, in the words of a message.
type Write string

// The writes that can be rehearsed.
const (
	Cordoning    Write = "cordoning the Node"
	Reissuing    Write = "reissuing the token Secret"
	Sampling     Write = "creating the Secret"
	PublishingCA Write = "publishing the CA in"
	Replacing    Write = "making a replacement for the pod"
	DeletingPod  Write = "deleting the pod"
	DeletingNode Write = "deleting the Node"
	HoldingDrift Write = "holding drift in"
	Pruning      Write = "pruning the ConfigMap"
)

// The rehearsals whose object is always the same.
var (
	SamplingAToken     = Rehearsal{Write: Sampling, Ref: Ref{metav1.NamespaceSystem, "rotator-signer-probe"}}
	HoldingAllDrift    = Rehearsal{Write: HoldingDrift, Ref: Ref{Name: "Karpenter's NodePools"}}
	PruningAggregation = Rehearsal{Write: Pruning, Ref: Ref{metav1.NamespaceSystem, AggregationConfigMap}}
)

// RootCAIn names a namespace's kube-root-ca.crt.
func RootCAIn(namespace string) Ref { return Ref{namespace, RootCAConfigMap} }
