// Package phases turns a cluster's description and an operator's choices into
// the phases and steps of a rotation. It does no I/O.
//
// Two tables decide everything: strategies, here, and credentials.
package phases

// strategies lists every phase and step. Each rule reads: take this action, to get to
// this point of trust, if a rotated credential reaches any of these.
var strategies = map[Strategy][]template{
	Graceful: {
		{Stage, []rule{
			{WriteKeys, Staged, keyset | encryption | leaves},
			{ReplaceMasters, Staged, keyset | encryption | leaves},
			{AwaitRootCA, Staged, podCA},
			{ReplaceNodes, Staged, nodes | leaves},
			{RestartPods, Staged, podCA},
		}},
		{Promote, []rule{
			{Gate, Staged, keyset | encryption},
			{WriteKeys, Promoted, keyset | encryption},
			{ReplaceMasters, Promoted, keyset | encryption},
		}},
		{Reissue, []rule{
			{Gate, Promoted, keyset | encryption},
			{ReissueTokens, Promoted, podTokens},
			{WriteKeys, NodesNarrowed, narrowing},
			{RepairMasters, NodesNarrowed, narrowing},
			{ReplaceNodes, NodesNarrowed, nodes},
			{RestartPods, NodesNarrowed, podTokens},
			{RewriteEncrypted, NodesNarrowed, encryption},
		}},
		{Distrust, []rule{
			{Gate, NodesNarrowed, keyset | encryption | tokenFile},
			{WriteKeys, Final, keyset | encryption | tokens},
			{ReplaceMasters, Final, keyset | encryption | tokenFile},
			{ReplaceNodes, Final, nodes},
			{PruneAggregation, Final, clientCA},
		}},
		{Verify, []rule{
			{Prove, Final, anything},
		}},
	},
	Emergency: {
		{Regenerate, []rule{
			{WriteKeys, Regenerated, anything},
		}},
		{Masters, []rule{
			{TerminateMasters, Regenerated, keyset | encryption | tokenFile | leaves},
			{FenceNodes, Regenerated, nodes | leaves},
			{ReissueTokens, Regenerated, podTokens},
			{PruneAggregation, Regenerated, clientCA},
			{AwaitRootCA, Regenerated, podCA},
		}},
		{Nodes, []rule{
			{TerminateNodes, Regenerated, nodes | leaves},
		}},
		{Pods, []rule{
			{DeletePods, Regenerated, podCA | podTokens},
			{RewriteEncrypted, Regenerated, encryption},
			{WriteKeys, Final, encryption},
			{ReplaceMasters, Final, encryption},
		}},
		{Verify, []rule{
			{Prove, Final, anything},
		}},
	},
}

// template is a phase with every step that it can have.
type template struct {
	name  Name
	rules []rule
}

type rule struct {
	action Action
	trust  Trust
	ifAny  reach
}
