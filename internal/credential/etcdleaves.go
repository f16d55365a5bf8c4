package credential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// etcd's own keys, with which a member serves and calls, are on a volume that passes from master to master, and etcd-manager
// certifies whatever key it finds there. So whoever had one would get in under a new CA too, unless the key goes as well.

const (
	etcdLeafKeys = "etcd-leaf-keys"
	// keysHeld is how long after its due time a master may still run, before it takes its keys back.
	keysHeld = 3 * time.Minute
	// An emergency waits no longer than this to see the keys, and then to take them.
	emergencyLook, emergencyTake = 10 * time.Second, 15 * time.Second
)

func (s *Scope) rotatesAnEtcdCA() bool { return slices.ContainsFunc(s.state().Credentials, isEtcdCA) }

// replacesEtcdKeys is false in a rollback, which should change as little as it can.
func (s *Scope) replacesEtcdKeys() bool { return s.rotatesAnEtcdCA() && !s.direction().Back }

// keyedMembers lists the ports that present a key from the volume. A manager's own goes with its machine.
func (s *Scope) keyedMembers(masters []cloud.Instance) []probe.Member {
	if !s.replacesEtcdKeys() {
		return nil
	}
	return s.membersOn(masters, func(port kops.EtcdPort) bool { return port.Service != kops.EtcdManager })
}

// leafName stays the same from one master to the next.
func leafName(member probe.Member) string {
	return path.Join(member.InstanceGroup, member.Port.Cluster, string(member.Port.Service))
}

func hostsOf(members []probe.Member) []string {
	return words.Union(words.Map(members, func(member probe.Member) string { return member.ID }), nil)
}

// presented returns each member's certificate, whichever key it takes from its clients.
func (s *Scope) presented(ctx context.Context, members []probe.Member) []probe.Server {
	var knocks []probe.Knock
	for _, member := range members {
		keys := s.Store.Keysets[member.Port.Keyset]
		knocks = append(knocks, probe.Knock{Member: member, Key: s.Store.Key(member.Port.Keyset, keys.PrimaryID), Keyset: keys})
	}
	servers := s.Prober.TryEtcd(ctx, knocks)
	for i, server := range servers {
		if server.Err == nil && !signedBy(server, knocks[i].Keyset.Keys...) {
			servers[i].Err = errors.New("its certificate is not from " + members[i].Port.Keyset)
		}
	}
	return servers
}

// RetireEtcdKeys has masters give up etcd's leaf keys, so that their successors make new ones. All of them
// are to be terminated within this time. It fails only if the checkpoint does: a key that stays is reported.
func (s *Scope) RetireEtcdKeys(ctx context.Context, masters []cloud.Instance, within time.Duration) error {
	members := slices.DeleteFunc(s.keyedMembers(masters), func(member probe.Member) bool { return s.keepsEtcdKeys[member.ID] })
	if len(members) == 0 {
		return nil
	}
	if err := s.noteEtcdKeys(ctx, members); err != nil {
		return err
	}
	taking, cancel := s.hurried(ctx, emergencyTake)
	defer cancel()
	hosts := hostsOf(members)
	failures := askAll(hosts, func(id string) error { return s.Kube.TakeEtcdKeys(taking, id, within+keysHeld) })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if s.keepsEtcdKeys == nil {
		s.keepsEtcdKeys = map[string]bool{}
	}
	for _, failure := range failures {
		s.keepsEtcdKeys[failure.Name] = true
		s.Progress.Warn(fmt.Sprintf("etcd's leaf keys could not be taken off %s, so its successor may use them: %s", failure.Name, failure.Reason))
	}
	return nil
}

// WithOutgoingMasters runs do as someone whom an emergency's old masters let in. Nothing secret may be sent to them.
func (s *Scope) WithOutgoingMasters(do func() error) error {
	if ca := s.clusterCA(); ca.changing() {
		s.Kube.UseIdentity(kube.Identity{Signer: ca.key(ca.swap().FirstSigner), Roots: ca.keys().Select(ca.swap().Both())})
		defer s.UseIdentity()
	}
	return do()
}

func (s *Scope) hurried(ctx context.Context, inAnEmergency time.Duration) (context.Context, context.CancelFunc) {
	if s.state().Emergency() {
		return context.WithTimeout(ctx, inAnEmergency)
	}
	return context.WithCancel(ctx)
}

// askAll lists the instances for which do fails.
func askAll(ids []string, do func(id string) error) (failures []report.Subject) {
	errs := make([]error, len(ids))
	var running sync.WaitGroup
	for i, id := range ids {
		running.Go(func() { errs[i] = do(id) })
	}
	running.Wait()
	for i, err := range errs {
		if err != nil {
			failures = append(failures, report.Subject{Name: ids[i], Reason: err.Error()})
		}
	}
	return failures
}

// noteEtcdKeys records the first key that each member is seen with, for the proof.
func (s *Scope) noteEtcdKeys(ctx context.Context, members []probe.Member) error {
	members = slices.DeleteFunc(slices.Clone(members), func(member probe.Member) bool { return s.state().EtcdKeys[leafName(member)] != "" })
	looking, cancel := s.hurried(ctx, emergencyLook)
	defer cancel()
	seen := map[string]string{}
	for i, server := range s.presented(looking, members) {
		if server.Err == nil {
			seen[leafName(members[i])] = probe.KeyDigest(server.Certificate)
		}
	}
	if len(seen) == 0 {
		return nil
	}
	maps.Copy(seen, s.state().EtcdKeys)
	return s.Journal.Save(ctx, func(state *checkpoint.State) { state.EtcdKeys = seen })
}

// ForeseeEtcdKeys tries as a dry run the pod that takes the keys. A refusal is no finding, for --strict would stop a rotation that can finish.
func (s *Scope) ForeseeEtcdKeys(ctx context.Context, masters []cloud.Instance) {
	refused := askAll(hostsOf(s.keyedMembers(masters)), func(id string) error { return s.Kube.CanTakeEtcdKeys(ctx, id) })
	if len(refused) > 0 {
		s.Course.Note("etcd's leaf keys cannot be replaced on %s, such as %s: %s (see docs/verify.md).", words.Count(len(refused), "master"), refused[0].Name, refused[0].Reason)
	}
}

// proveEtcdKeys compares each member's public key with the first that was seen. One that
// stays fails nothing: no further roll would mend what kept rotator from taking it.
func (w *Witness) proveEtcdKeys(ctx context.Context) (checks []report.Check) {
	members := w.set.keyedMembers(w.masters)
	for i, server := range w.set.presented(ctx, members) {
		row := report.Check{Credential: etcdLeafKeys, Verifier: verifierOf(members[i]), Old: report.Refused, New: report.Accepted}
		switch before := w.set.state().EtcdKeys[leafName(members[i])]; {
		case server.Err != nil:
			row = notTried(row, row.Verifier, server.Err.Error())
		case before == "":
			row = notTried(row, row.Verifier, "its earlier key was not seen")
		case before == probe.KeyDigest(server.Certificate):
			row = notTried(row, row.Verifier, "not replaced: it has the same key as before")
		}
		checks = append(checks, row)
	}
	return checks
}

// etcdKeysLeft says which of etcd's leaf keys this rotation leaves, or may have left.
func (s *Scope) etcdKeysLeft() []report.Subject {
	const name = "etcd's leaf keys"
	if !s.rotatesAnEtcdCA() {
		return []report.Subject{{Name: name, Reason: "they are replaced along with any of etcd's CAs"}}
	}
	var reasons []string
	for _, row := range s.state().Audit.Proof {
		if row.Credential == etcdLeafKeys && row.Old != string(report.Refused) {
			reasons = append(reasons, row.Verifier)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return []report.Subject{{Name: name, Reason: "not shown to be replaced at " + words.Some(reasons) + "; another rotation of an etcd CA tries again"}}
}
