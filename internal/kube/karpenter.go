package kube

// Karpenter is what decides whether Karpenter can replace its nodes.
type Karpenter struct {
	APIVersions []string // none where it is not installed
	Pools       []NodePool
}

// NodePool is one of Karpenter's, with its EC2NodeClass and its nodes.
type NodePool struct {
	Name           string
	Class          string
	UserData       []byte
	ClassIsKops    bool   // kOps' add-on delivers the class, and so keeps its user data current
	Unready        string // why it can launch nothing
	Limit          string // the limit that leaves no room for one more node
	NoDrift        bool   // a budget of the operator's never allows drift
	NoDriftAtTimes bool   // one allows none on a schedule
	Claims         []NodeClaim
}

// NodeClaim is a node that has joined and is not on its way out.
type NodeClaim struct {
	InstanceID string
	Drifted    string // Karpenter's reason, unless rotator marked it
}
