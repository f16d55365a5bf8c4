package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
)

// Karpenter implements kube.Reader.
func (c *Client) Karpenter(ctx context.Context) (kube.Karpenter, error) {
	var karpenter kube.Karpenter
	var group metav1.APIGroup
	document, err := c.typed.Discovery().RESTClient().Get().AbsPath("/apis", nodePools.Group).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(document, &group)
	}
	if err != nil {
		return karpenter, ignoreUnserved(err)
	}
	for _, version := range group.Versions {
		karpenter.APIVersions = append(karpenter.APIVersions, version.Version)
	}
	pools, err := c.listKarpenter(ctx, nodePools)
	if err != nil {
		return karpenter, err
	}
	classes, err := c.listKarpenter(ctx, nodeClasses)
	if err != nil {
		return karpenter, err
	}
	claims, err := c.listKarpenter(ctx, nodeClaims)
	for _, pool := range pools {
		karpenter.Pools = append(karpenter.Pools, nodePoolOf(pool, classes, claims))
	}
	return karpenter, err
}

func nodePoolOf(object karpenterObject, classes, claims []karpenterObject) kube.NodePool {
	pool := kube.NodePool{Name: object.Metadata.Name, Class: object.Spec.Template.Spec.NodeClassRef.Name, Limit: reachedLimit(object)}
	for _, class := range classes {
		if class.Metadata.Name == pool.Class {
			pool.UserData, pool.ClassIsKops = []byte(class.Spec.UserData), class.Metadata.Labels["addon.kops.k8s.io/name"] != ""
		}
	}
	if ready := meta.FindStatusCondition(object.Status.Conditions, "Ready"); ready != nil && ready.Status == metav1.ConditionFalse {
		pool.Unready = strings.TrimSpace(ready.Reason + " " + ready.Message)
	}
	_, ours := object.Metadata.Annotations[driftHeldAnnotation]
	for _, budget := range object.Spec.Disruption.Budgets {
		switch {
		case ours && budget.holdsDrift():
			ours = false
		case strings.Trim(budget.Nodes, "0%") != "" || len(budget.Reasons) > 0 && !slices.Contains(budget.Reasons, "Drifted"):
			// Karpenter rounds a percentage up, so only zero stops it.
		case budget.Schedule == "":
			pool.NoDrift = true
		default:
			pool.NoDriftAtTimes = true
		}
	}
	for _, claim := range claims {
		if claim.Metadata.Labels["karpenter.sh/nodepool"] == pool.Name && claim.Status.NodeName != "" && claim.Metadata.DeletionTimestamp == nil {
			pool.Claims = append(pool.Claims, nodeClaimOf(claim))
		}
	}
	return pool
}

func nodeClaimOf(object karpenterObject) kube.NodeClaim {
	claim := kube.NodeClaim{InstanceID: path.Base(object.Status.ProviderID)}
	drifted := meta.FindStatusCondition(object.Status.Conditions, "Drifted")
	if drifted != nil && drifted.Status == metav1.ConditionTrue && object.Metadata.Annotations[poolHashAnnotation] != markedHash {
		claim.Drifted = drifted.Reason
	}
	return claim
}

func reachedLimit(pool karpenterObject) string {
	for _, name := range slices.Sorted(maps.Keys(pool.Spec.Limits)) {
		limit, usage := pool.Spec.Limits[name], pool.Status.Resources[name]
		// A static pool is bound to come to its replicas. A limit of zero on what no node has, such as GPUs, stops nothing.
		staticAndFull := name == "nodes" && pool.Spec.Replicas != nil && *pool.Spec.Replicas >= limit.Value()
		if staticAndFull || !usage.IsZero() && usage.Cmp(limit) >= 0 {
			return fmt.Sprintf("%s: %s", name, &limit)
		}
	}
	return ""
}
