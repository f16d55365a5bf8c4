package credential

import (
	"context"
	"fmt"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// etcdAnswers are what each member's port said to a certificate from each key that was tried.
type etcdAnswers map[etcdQuestion]probe.Server

type etcdQuestion struct {
	instance string
	port     int
	key      string
}

func (a etcdAnswers) of(member probe.Member, key pki.Key) probe.Server {
	return a[etcdQuestion{member.ID, member.Port.Number, key.ID}]
}

// membersOn lists the ports of the members that run on these masters.
func (s *Scope) membersOn(masters []cloud.Instance, keep func(kops.EtcdPort) bool) []probe.Member {
	return slices.DeleteFunc(probe.Members(s.cluster().Spec.EtcdClusters, masters), func(member probe.Member) bool { return !keep(member.Port) })
}

func (e etcdCA) members(w *Witness) []probe.Member {
	return e.membersOn(w.masters, func(port kops.EtcdPort) bool { return port.Keyset == e.name })
}

func verifierOf(member probe.Member) string {
	return fmt.Sprintf("etcd %s:%d", member.ID, member.Port.Number)
}

// askEtcd asks about all of etcd's CAs at once, so that a closed way is waited for once and a master needs one relay.
func (w *Witness) askEtcd(ctx context.Context, withOutgoing bool) etcdAnswers {
	if w.etcd != nil {
		return w.etcd
	}
	var knocks []probe.Knock
	for _, ca := range rotated[etcdCA](w.set) {
		keys := []pki.Key{ca.incoming()}
		if withOutgoing {
			keys = append(keys, ca.outgoing()...)
		}
		for _, member := range ca.members(w) {
			for _, key := range keys {
				knocks = append(knocks, probe.Knock{Member: member, Key: key, Keyset: ca.keys()})
			}
		}
	}
	w.etcd = etcdAnswers{}
	for i, server := range w.set.Prober.TryEtcd(ctx, knocks) {
		w.etcd[etcdQuestion{knocks[i].ID, knocks[i].Port.Number, knocks[i].Key.ID}] = server
	}
	return w.etcd
}

// evidence sees what /readyz cannot: a member whose manager has the wrong CA serves as usual.
func (e etcdCA) evidence(ctx context.Context, w *Witness, at phases.Trust) ([]finding.Finding, error) {
	incoming := e.incoming()
	for _, member := range e.members(w) {
		server, subject := w.askEtcd(ctx, false).of(member, incoming), report.Subject{Name: verifierOf(member)}
		switch accepted, err := server.Accepted(); {
		case err != nil:
			subject.Reason = err.Error()
			w.silentMembers = append(w.silentMembers, subject)
		case !accepted:
			subject.Reason = "refuses the incoming " + e.name
			w.contradicting = append(w.contradicting, subject)
		case at != phases.Staged && !signedBy(server, incoming):
			subject.Reason = "presents a certificate from the outgoing " + e.name
			w.contradicting = append(w.contradicting, subject)
		}
	}
	return nil, nil
}

func signedBy(server probe.Server, keys ...pki.Key) bool {
	_, signed := pki.Keyset{Keys: keys}.Issuer(server.Certificate)
	return signed
}

func (e etcdCA) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	booted, err := w.fromBoot(ctx, e)
	if err != nil {
		return nil, err
	}
	var checks []report.Check
	for _, outgoing := range e.outgoing() {
		for _, member := range e.members(w) {
			row, answers := report.Check{Credential: e.name, OldKey: outgoing.ID}, w.askEtcd(ctx, true)
			checks = append(checks, paired(row, verifierOf(member), answers.of(member, outgoing), answers.of(member, e.incoming())))
		}
	}
	return withBoot(checks, booted), nil
}
