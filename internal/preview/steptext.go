package preview

import (
	"cmp"
	"strings"

	"rotator/internal/intent"
	"rotator/pkg/phases"
)

// stepTexts describes each action, at one point of trust or at any.
var stepTexts = map[phases.Step]string{
	{Action: phases.Gate, Trust: phases.Staged}:               "check that everything trusts the {new} keys",
	{Action: phases.Gate, Trust: phases.Promoted}:             "check that every master signs with the {new} keys",
	{Action: phases.Gate, Trust: phases.NodesNarrowed}:        "check that nothing known holds a credential from the {old} keys",
	{Action: phases.WriteKeys, Trust: phases.Staged}:          "trust the {new} keys beside the {old}, and update the launch templates",
	{Action: phases.WriteKeys, Trust: phases.Promoted}:        "sign with the {new} keys, and update the launch templates",
	{Action: phases.WriteKeys, Trust: phases.NodesNarrowed}:   "drop the {old} CA from the nodes' launch templates alone",
	{Action: phases.WriteKeys, Trust: phases.Regenerated}:     "replace the {old} keys at once, and update the launch templates",
	{Action: phases.WriteKeys, Trust: phases.Final}:           "drop what is left of the {old} credentials, and update the launch templates",
	{Action: phases.ReplaceNodes, Trust: phases.Final}:        "replace any node that still trusts the {old} CA",
	{Action: phases.RestartPods, Trust: phases.Staged}:        "restart pods that started before the {new} CA reached them",
	{Action: phases.RestartPods, Trust: phases.NodesNarrowed}: "restart pods that hold a token from the {old} key",

	{Action: phases.ReplaceMasters}:   "replace masters one by one",
	{Action: phases.RepairMasters}:    "replace any master that lost the {old} CA too early (normally none)",
	{Action: phases.ReplaceNodes}:     "replace nodes: a canary, then the rest within the budget",
	{Action: phases.TerminateMasters}: "terminate all masters, without draining",
	{Action: phases.FenceNodes}:       "keep new pods off the {old} nodes",
	{Action: phases.ReplaceBastions}:  "replace bastions one by one",
	{Action: phases.Deliver}:          "put the {new} credentials into the Kubernetes objects that hold them, and wait until they have arrived",
	{Action: phases.TerminateNodes}:   "terminate nodes in batches, without draining",
	{Action: phases.AwaitRootCA}:      "wait until every namespace has the {new} CA",
	{Action: phases.PatchKubelets}:    "see to what kubelets accept, by the short-lived DaemonSet kube-system/rotator-kubelet-ca",
	{Action: phases.AwaitKubelets}:    "wait until every kubelet accepts the API servers",
	{Action: phases.UnpatchKubelets}:  "delete the DaemonSet kube-system/rotator-kubelet-ca, once no kubelet is left with a withdrawn CA",
	{Action: phases.ReissueTokens}:    "reissue token Secrets under the {new} key",
	{Action: phases.DeletePods}:       "delete pods that hold the {old} CA or one of its tokens",
	{Action: phases.RewriteEncrypted}: "rewrite encrypted objects under the {new} key",
	{Action: phases.PruneAggregation}: "prune the {old} CAs from extension-apiserver-authentication",
	{Action: phases.Prove}:            "prove that the {old} credentials are refused and the {new} accepted",
}

// bridgedTexts take their place where a bridge spares the nodes a roll.
var bridgedTexts = map[phases.Step]string{
	{Action: phases.PatchKubelets, Trust: phases.Staged}:      "add the {new} CA to what running kubelets accept, by the short-lived DaemonSet kube-system/rotator-kubelet-ca",
	{Action: phases.ReplaceNodes, Trust: phases.Staged}:       "replace warm instances; running nodes stay",
	{Action: phases.RestartPods, Trust: phases.Staged}:        "restart pods that may dial kubelets and started before the {new} CA reached them",
	{Action: phases.Gate, Trust: phases.Staged}:               "check that every server trusts the {new} keys",
	{Action: phases.WriteKeys, Trust: phases.Promoted}:        "sign with the {new} keys, with a bridge from the {old} CA, and update the launch templates",
	{Action: phases.RestartPods, Trust: phases.NodesNarrowed}: "restart pods that lack the {new} CA or hold a token from the {old} key",
}

// StepText says what a step does, in the words of the course's direction.
func StepText(course *intent.Course, step phases.Step) string {
	direction := course.Direction()
	if step.Action == phases.WriteKeys {
		step.Trust = direction.Reached(step.Trust)
	}
	text, found := stepTexts[step]
	if !found {
		text = stepTexts[phases.Step{Action: step.Action}]
	}
	if direction.SparesNodes(phases.Staged) {
		text = cmp.Or(bridgedTexts[step], text)
	}
	outgoing, incoming := "old", "new"
	if direction.Back {
		outgoing, incoming = "withdrawn", "original"
	}
	return strings.NewReplacer("{new}", incoming, "{old}", outgoing).Replace(text)
}
