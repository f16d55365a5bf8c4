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
			{WriteKeys, Staged, InKeyset | Encrypts | OnMachines | OnBastions | InObjects},
			{Deliver, Staged, InObjects},
			{ReplaceMasters, Staged, InKeyset | Encrypts | OnMachines},
			{PatchKubelets, Staged, bridging},
			{AwaitRootCA, Staged, PodCA},
			{AwaitKubelets, Staged, bridging},
			{ReplaceNodes, Staged, OnNodes | OnMachines},
			{ReplaceBastions, Staged, OnBastions},
			{RestartPods, Staged, PodCA},
		}},
		{Promote, []rule{
			{Gate, Staged, InKeyset | Encrypts | InObjects},
			{WriteKeys, Promoted, InKeyset | Encrypts | InObjects},
			{ReplaceMasters, Promoted, InKeyset | Encrypts},
			{Deliver, Promoted, InObjects},
		}},
		{Reissue, []rule{
			{Gate, Promoted, InKeyset | Encrypts | InObjects},
			{ReissueTokens, Promoted, PodTokens},
			{WriteKeys, NodesNarrowed, narrowing},
			{RepairMasters, NodesNarrowed, narrowing},
			{ReplaceNodes, NodesNarrowed, OnNodes},
			{Deliver, NodesNarrowed, InObjects},
			{RestartPods, NodesNarrowed, PodTokens | PodSecrets},
			{RewriteEncrypted, NodesNarrowed, Encrypts},
		}},
		{Distrust, []rule{
			{Gate, NodesNarrowed, InKeyset | Encrypts | InTokenFile | InObjects},
			{WriteKeys, Final, InKeyset | Encrypts | StaticTokens | InObjects},
			{Deliver, Final, InObjects},
			{UnpatchKubelets, Final, bridging},
			{ReplaceMasters, Final, InKeyset | Encrypts | InTokenFile},
			{ReplaceNodes, Final, OnNodes},
			{PruneAggregation, Final, ClientCA},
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
			{TerminateMasters, Regenerated, InKeyset | Encrypts | InTokenFile | OnMachines},
			{PatchKubelets, Regenerated, bridging},
			{FenceNodes, Regenerated, OnNodes | OnMachines},
			{ReissueTokens, Regenerated, PodTokens},
			{PruneAggregation, Regenerated, ClientCA},
			{AwaitRootCA, Regenerated, PodCA},
		}},
		{Nodes, []rule{
			{TerminateNodes, Regenerated, OnNodes | OnMachines},
			{UnpatchKubelets, Regenerated, bridging},
			{ReplaceBastions, Regenerated, OnBastions},
		}},
		{Pods, []rule{
			{Deliver, Regenerated, InObjects},
			{DeletePods, Regenerated, PodCA | PodTokens | PodSecrets},
			{RewriteEncrypted, Regenerated, Encrypts},
			{WriteKeys, Final, Encrypts | InObjects},
			{Deliver, Final, InObjects},
			{ReplaceMasters, Final, Encrypts},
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
	ifAny  Reach
}
