package probe

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
	"rotator/pkg/pki"
)

// Member is a master's place in one etcd cluster, as seen from one of its ports.
type Member struct {
	cloud.Instance
	Port kops.EtcdPort
}

// Members lists every port of every member that runs on these masters.
func Members(clusters []kops.EtcdCluster, masters []cloud.Instance) []Member {
	var members []Member
	for _, cluster := range clusters {
		for _, port := range cluster.Ports() {
			for _, master := range masters {
				if cluster.RunsIn(master.InstanceGroup) {
					members = append(members, Member{master, port})
				}
			}
		}
	}
	return members
}

// Knock is a handshake with a member's port, with a fresh certificate from Key.
type Knock struct {
	Member
	Key    pki.Key
	Keyset pki.Keyset // that guards the port
}

// call's certificate names no host, since etcd checks any that it names against the caller's address.
func (k Knock) call() (call, error) {
	certificate, err := k.Key.IssueClient(pkix.Name{CommonName: "rotator-probe"}, lifetime)
	roots := slices.DeleteFunc(slices.Clone(k.Keyset.Keys), func(key pki.Key) bool { return key.Certificate == nil })
	return call{k.Instance, Request{Target: Etcd, Port: k.Port.Number, GRPC: k.Port.Service == kops.EtcdManager, Certificate: &certificate, Roots: roots}}, err
}

// Relay lets port-forward reach ports that listen on a master's address alone, until stop is called.
type Relay func(ctx context.Context, instanceID, address string, ports []int) (stop func(), err error)

var errNoRelay = errors.New("this command starts none")

// TryEtcd returns the answer to each knock, in order. It leaves the judging of the members' own certificates to the caller.
func (p *Prober) TryEtcd(ctx context.Context, knocks []Knock) []Server {
	servers := make([]Server, len(knocks))
	var calls []call
	var positions []int // of each call's knock
	for i, knock := range knocks {
		call, err := knock.call()
		if servers[i] = (Server{Name: knock.ID, Err: err}); err == nil {
			calls, positions = append(calls, call), append(positions, i)
		}
	}
	byMaster := map[string][]unrelayed{}
	for n, server := range p.reach(ctx, calls) {
		i := positions[n]
		servers[i] = server
		if failed, tried := errors.AsType[noWay](server.Err); tried && knocks[i].Port.Service == kops.EtcdManager {
			byMaster[server.Name] = append(byMaster[server.Name], unrelayed{calls[n], failed.direct, &servers[i]})
		}
	}
	_ = wait.Each(ctx, slices.Collect(maps.Values(byMaster)), func(calls []unrelayed) error { // each failure is in its Server
		p.throughRelay(ctx, calls)
		return nil
	})
	return servers
}

// unrelayed is a call for a manager's port that could not be made directly.
type unrelayed struct {
	call
	failure error
	answer  *Server
}

// throughRelay makes again some calls that are all for one master.
func (p *Prober) throughRelay(ctx context.Context, calls []unrelayed) {
	ports := map[int]bool{}
	for _, each := range calls {
		ports[each.request.Port] = true
	}
	noRelay := errNoRelay
	if p.Relay != nil {
		var stop func()
		if stop, noRelay = p.Relay(ctx, calls[0].ID, calls[0].Address, slices.Sorted(maps.Keys(ports))); noRelay == nil {
			defer stop()
		}
	}
	for _, each := range calls {
		if noRelay != nil {
			each.answer.Err = noWay{each.failure, fmt.Errorf("it needs a relay pod: %w", noRelay)}
		} else if response, err := p.Transport.Do(ctx, each.going(forward)); err != nil {
			each.answer.Err = noWay{each.failure, err}
		} else {
			*each.answer = answerOf(each.ID, response, forward)
		}
	}
}
