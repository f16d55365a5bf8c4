package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/wait"
)

const (
	// driftHeldAnnotation marks a NodePool whose first budget is rotator's.
	driftHeldAnnotation = "rotator/drift-held"
	// A NodeClaim that rotator marked as drifted has markedHash in place of its NodePool's.
	poolHashAnnotation = "karpenter.sh/nodepool-hash"
	markedHash         = "rotated"
)

var (
	nodePools   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = schema.GroupVersionResource{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}
)

type disruptionBudget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons,omitempty"`
	Schedule string   `json:"schedule,omitempty"`
	Duration string   `json:"duration,omitempty"`
}

func (b disruptionBudget) holdsDrift() bool {
	return b.Nodes == "0" && b.Schedule == "" && slices.Equal(b.Reasons, []string{"Drifted"})
}

// karpenterObject has the fields that rotator reads of all three kinds.
type karpenterObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		UserData   string              `json:"userData"`
		Replicas   *int64              `json:"replicas"`
		Limits     corev1.ResourceList `json:"limits"`
		Disruption struct {
			Budgets []disruptionBudget `json:"budgets"`
		} `json:"disruption"`
		Template struct {
			Spec struct {
				NodeClassRef struct {
					Name string `json:"name"`
				} `json:"nodeClassRef"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition  `json:"conditions"`
		Resources  corev1.ResourceList `json:"resources"`
		NodeName   string              `json:"nodeName"`
		ProviderID string              `json:"providerID"`
	} `json:"status"`
}

// listKarpenter finds nothing where Karpenter is not installed.
func (c *Client) listKarpenter(ctx context.Context, resource schema.GroupVersionResource) ([]karpenterObject, error) {
	objects, err := decodeAll[karpenterObject](ctx, c, resource, pageSize)
	return objects, ignoreUnserved(err)
}

// NodePoolUserData implements kube.Reader.
func (c *Client) NodePoolUserData(ctx context.Context) (map[string][]byte, error) {
	pools, err := c.listKarpenter(ctx, nodePools)
	if err != nil || len(pools) == 0 {
		return nil, err
	}
	classes, err := c.listKarpenter(ctx, nodeClasses)
	userData := map[string][]byte{}
	for _, pool := range pools {
		for _, class := range classes {
			if class.Metadata.Name == pool.Spec.Template.Spec.NodeClassRef.Name {
				userData[pool.Metadata.Name] = []byte(class.Spec.UserData)
			}
		}
	}
	return userData, err
}

// HoldDrift implements kube.Writer. Of several budgets Karpenter obeys the strictest.
func (c *Client) HoldDrift(ctx context.Context, hold bool) error { return c.holdDrift(ctx, hold) }

func (c *Client) holdDrift(ctx context.Context, hold bool, dryRun ...string) error {
	pools, err := c.listKarpenter(ctx, nodePools)
	if err != nil {
		return err
	}
	return wait.Each(ctx, pools, func(pool karpenterObject) error {
		budgets := pool.Spec.Disruption.Budgets
		_, ours := pool.Metadata.Annotations[driftHeldAnnotation]
		held := slices.IndexFunc(budgets, disruptionBudget.holdsDrift)
		var annotation *string
		switch {
		case hold && held < 0:
			annotation, budgets = new("true"), slices.Insert(budgets, 0, disruptionBudget{Nodes: "0", Reasons: []string{"Drifted"}})
		case hold || !ours:
			return nil
		case held >= 0:
			budgets = slices.Delete(budgets, held, held+1)
		}
		values, err := json.Marshal(budgets)
		if err != nil {
			return err
		}
		marker, _ := json.Marshal(annotation) // a string or null
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s}},"spec":{"disruption":{"budgets":%s}}}`,
			pool.Metadata.ResourceVersion, driftHeldAnnotation, marker, values)
		_, err = c.dynamic.Resource(nodePools).Patch(ctx, pool.Metadata.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
		return ignoreGone(pool.Metadata.Name, err)
	})
}

// DriftNodeClaim implements kube.Writer. Karpenter takes a claim as drifted whose hash is not its NodePool's.
func (c *Client) DriftNodeClaim(ctx context.Context, node string) error {
	return c.writeClaimOf(ctx, node, func(claim string) error {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, poolHashAnnotation, markedHash)
		_, err := c.dynamic.Resource(nodeClaims).Patch(ctx, claim, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

// DeleteNodeClaim implements kube.Writer.
func (c *Client) DeleteNodeClaim(ctx context.Context, node string) error {
	return c.writeClaimOf(ctx, node, func(claim string) error {
		return c.dynamic.Resource(nodeClaims).Delete(ctx, claim, metav1.DeleteOptions{})
	})
}

// writeClaimOf has nothing to do if the Node or its NodeClaim is gone.
func (c *Client) writeClaimOf(ctx context.Context, name string, write func(claim string) error) error {
	node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return ignoreGone(name, err)
	}
	for _, owner := range node.OwnerReferences {
		if owner.Kind == "NodeClaim" {
			return ignoreGone(owner.Name, write(owner.Name))
		}
	}
	return fmt.Errorf("no NodeClaim owns the Node %s", name)
}
