package phases

// Strategy is a way to rotate.
type Strategy string

// The strategies.
const (
	Graceful  Strategy = "graceful"  // no one is refused along the way
	Emergency Strategy = "emergency" // the old keys die at once, with an outage
)

// Name names a phase.
type Name string

// The phases of both strategies.
const (
	Stage      Name = "stage"
	Promote    Name = "promote"
	Reissue    Name = "reissue"
	Distrust   Name = "distrust"
	Regenerate Name = "regenerate"
	Masters    Name = "masters"
	Nodes      Name = "nodes"
	Pods       Name = "pods"
	Verify     Name = "verify"
)

// Trust is a point on the way from the old keys to the new.
type Trust string

// The points, in order. A graceful rotation skips Regenerated; an emergency starts there.
const (
	Staged        Trust = "staged"         // both are trusted and the old signs
	Promoted      Trust = "promoted"       // both are trusted and the new signs
	NodesNarrowed Trust = "nodes-narrowed" // as Promoted, and nodes present only the new
	Regenerated   Trust = "regenerated"    // as Final, but the old encryption key still reads
	Final         Trust = "final"          // only the new is trusted
)

// Action is what a step does. Each is safe to repeat.
type Action string

// The actions.
const (
	Gate             Action = "gate"              // go on only when live evidence shows the step's trust
	WriteKeys        Action = "write-keys"        // write the store, then the launch templates
	ReplaceMasters   Action = "replace-masters"   // one by one, drained
	RepairMasters    Action = "repair-masters"    // the same, for any that lost the old CA too early
	ReplaceNodes     Action = "replace-nodes"     // within the budget, drained
	ReplaceBastions  Action = "replace-bastions"  // one by one
	Deliver          Action = "deliver"           // write what lives in Kubernetes objects, and wait until it has arrived
	TerminateMasters Action = "terminate-masters" // all, undrained
	FenceNodes       Action = "fence-nodes"       // keep new pods off the old nodes
	TerminateNodes   Action = "terminate-nodes"   // in batches, undrained
	AwaitRootCA      Action = "await-root-ca"     // until every namespace has the new CA
	PatchKubelets    Action = "patch-kubelets"    // have running kubelets accept the new CA
	AwaitKubelets    Action = "await-kubelets"    // until each does
	UnpatchKubelets  Action = "unpatch-kubelets"  // leave nothing of that
	ReissueTokens    Action = "reissue-tokens"    // token Secrets
	RestartPods      Action = "restart-pods"      // evict stale holders, one at a time in a workload
	DeletePods       Action = "delete-pods"       // delete stale holders at once
	RewriteEncrypted Action = "rewrite-encrypted" // store every covered object under the new key
	PruneAggregation Action = "prune-aggregation" // drop old CAs from extension-apiserver-authentication
	Prove            Action = "prove"             // the old is refused and the new accepted
)
