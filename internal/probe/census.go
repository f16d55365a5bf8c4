package probe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/pkg/pki"
)

// landmark is in the main etcd of every cluster. Without it, finding nothing would prove nothing.
const landmark = "/registry/namespaces/kube-system"

// Census is how the covered objects of one etcd cluster are stored.
type Census struct {
	Cluster string
	Objects int
	// Strays are, by the header that they have, the objects without the one that their rule writes.
	Strays map[string]Strays
	Err    error // why the count is not whole
}

// Strays are objects with the same wrong header.
type Strays struct {
	Count int
	First string // its key in etcd
}

// Shelving is what must start the values on a shelf, and the etcd cluster that has it.
type Shelving struct {
	kube.Shelf
	Cluster string
	Want    string
}

// ownClusters are where kOps puts these resources, if the spec has such an etcd cluster.
var ownClusters = map[string]string{"events": "events", "leases.coordination.k8s.io": "leases"}

// Shelve leaves out the resources whose first rule writes with no key of the file.
func Shelve(shelves []kube.Shelf, rules []kops.EncryptionRule, clusters []kops.EtcdCluster) []Shelving {
	var placed []Shelving
	for _, shelf := range shelves {
		i := slices.IndexFunc(rules, func(rule kops.EncryptionRule) bool { return shelf.NamedBy(rule.Resources) })
		if i < 0 || rules[i].Prefix == "" {
			continue
		}
		cluster := ownClusters[shelf.Resource.String()]
		if !slices.ContainsFunc(clusters, func(other kops.EtcdCluster) bool { return other.Name == cluster }) {
			cluster = "main"
		}
		placed = append(placed, Shelving{shelf, cluster, rules[i].Prefix})
	}
	return placed
}

// Count reads the shelves from the first member of each cluster that can be read, with a certificate from the clients' CA.
// It believes only a member with a certificate from that keyset.
func (p *Prober) Count(ctx context.Context, members []Member, clientsCA pki.Keyset, shelves []Shelving) []Census {
	byCluster := map[string][]Shelving{}
	for _, shelf := range shelves {
		byCluster[shelf.Cluster] = append(byCluster[shelf.Cluster], shelf)
	}
	signer, _ := clientsCA.Key(clientsCA.PrimaryID)
	var censuses []Census
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		var knocks []Knock
		for _, member := range members {
			if member.Port.Cluster == cluster && member.Port.Service == kops.EtcdClient {
				knocks = append(knocks, Knock{member, signer, clientsCA})
			}
		}
		census := Census{Cluster: cluster, Err: errors.New("no running master is a member")}
		for i, server := range p.TryEtcd(ctx, knocks) {
			if accepted, err := server.Accepted(); !accepted {
				census.Err = cmp.Or(err, errors.New("it refuses a certificate from "+clientsCA.Name))
			} else if census = p.countOn(ctx, knocks[i], server.way, byCluster[cluster]); census.Err == nil || len(census.Strays) > 0 {
				break
			}
		}
		censuses = append(censuses, census)
	}
	return censuses
}

func (p *Prober) countOn(ctx context.Context, knock Knock, way way, shelves []Shelving) Census {
	census := Census{Cluster: knock.Port.Cluster, Strays: map[string]Strays{}}
	list := func(prefix string, visit func(Stored)) error {
		// A fresh certificate for each shelf, since all of them may take longer than one lasts.
		call, err := knock.call()
		if err != nil {
			return err
		}
		return p.Transport.List(ctx, call.going(way), prefix, visit)
	}
	if census.Cluster == "main" {
		found := false
		if census.Err = list(landmark, func(Stored) { found = true }); census.Err == nil && !found {
			census.Err = errors.New("it has no " + landmark + ", so Kubernetes stores its objects elsewhere")
		}
	}
	for _, shelf := range shelves {
		if census.Err != nil {
			break
		}
		census.Err = list(shelf.Prefix, func(object Stored) { census.add(object, shelf.Want) })
	}
	return census
}

func (c *Census) add(object Stored, want string) {
	c.Objects++
	if object.Header != want {
		alike := c.Strays[object.Header]
		c.Strays[object.Header] = Strays{alike.Count + 1, cmp.Or(alike.First, object.Key)}
	}
}
