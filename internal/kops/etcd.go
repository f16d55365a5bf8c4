package kops

import "slices"

// EtcdCluster is one of the spec's etcd clusters.
type EtcdCluster struct {
	Name    string       `json:"name"`
	Members []EtcdMember `json:"etcdMembers"`
}

// EtcdMember is a place in an etcd cluster. It passes from one master of its group to the next.
type EtcdMember struct {
	InstanceGroup string `json:"instanceGroup"`
}

// EtcdService is what listens on one of a member's ports.
type EtcdService string

// The services.
const (
	EtcdClient  EtcdService = "client"
	EtcdPeer    EtcdService = "peer"
	EtcdManager EtcdService = "manager"
)

// EtcdPort is a port on which every member of a cluster listens, and the keyset that guards it.
type EtcdPort struct {
	Cluster string
	Service EtcdService
	Number  int
	Keyset  string
}

// etcdPorts has every name that kOps allows a cluster.
var etcdPorts = map[string]struct{ client, peer, manager int }{
	"main":   {4001, 2380, 3996},
	"events": {4002, 2381, 3997},
	"cilium": {4003, 2382, 3991},
	"leases": {4004, 2383, 4006},
}

// Ports lists the client, peer and manager port, or none for a cluster that rotator does not know.
func (c EtcdCluster) Ports() []EtcdPort {
	numbers, known := etcdPorts[c.Name]
	if !known {
		return nil
	}
	// An API server has one client certificate, so the clusters that it uses share a CA.
	clients := "etcd-clients-ca"
	if c.Name == "cilium" {
		clients += "-cilium"
	}
	return []EtcdPort{
		{c.Name, EtcdClient, numbers.client, clients},
		{c.Name, EtcdPeer, numbers.peer, "etcd-peers-ca-" + c.Name},
		{c.Name, EtcdManager, numbers.manager, "etcd-manager-ca-" + c.Name},
	}
}

// RunsIn reports whether an instance group's master is a member.
func (c EtcdCluster) RunsIn(instanceGroup string) bool {
	return slices.Contains(c.Members, EtcdMember{instanceGroup})
}
