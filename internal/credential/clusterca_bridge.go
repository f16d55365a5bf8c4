package credential

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"

	"rotator/internal/chain"
	"rotator/internal/check"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// A bridge is a certificate for the new CA's key, signed by the old. An API server that sends it is believed by
// clients that know only the old CA, so nodes and pods need not be replaced just to trust the new one.

// withBridge gives the new key its bridge, or takes that away, as a point of trust prescribes.
func (k keyset) withBridge(keys pki.Keyset, at phases.Trust) (pki.Keyset, error) {
	change := k.state().Keys[k.name]
	from, _ := keys.Key(change.From)
	to, _ := keys.Key(change.New)
	if !k.direction().SendsBridge(at) || !phases.ReachOf(k.name).Any(phases.PodCA) {
		for _, key := range keys.Keys { // an escalation may have left one on the key that it withdrew
			if key.Bridge != nil {
				keys = keys.WithBridge(key.ID, nil)
			}
		}
		return keys, nil
	}
	if to.Bridge != nil {
		return keys, nil
	}
	if !from.CanSign() || !to.CanSign() {
		return keys, fault.Refused.Errorf("%s has lost a key that its bridge needs", k.name).WithHint(restoreKeyset)
	}
	// It ends with the old CA, so that a client which has read it beside the new CA's own certificate then goes by that.
	like := *to.Certificate
	if from.Certificate.NotAfter.Before(like.NotAfter) {
		like.NotAfter = from.Certificate.NotAfter
	}
	bridge, err := chain.Pair{Chain: []*x509.Certificate{from.Certificate}, Key: from.Private}.Bridge(chain.Pair{Chain: []*x509.Certificate{&like}, Key: to.Private})
	return keys.WithBridge(to.ID, bridge), err
}

// NoBridge says why the rotated credentials rule a bridge out, or "".
func (s *Set) NoBridge() string {
	ca := s.clusterCA()
	for _, name := range s.state().Keysets() {
		if name != ca.name && phases.HeldByNodes(name) {
			return "nodes also hold " + name + ", whose servers can send no bridge"
		}
	}
	if why := ca.key(s.state().Keys[ca.name].From).CannotBridge(); why != "" {
		return "the old CA may not sign another: " + why
	}
	return ""
}

// KubeletPatch is what makes old nodes' kubelets accept the certificate that API servers get from the new CA. That one has no chain.
func (s *Scope) KubeletPatch() kube.KubeletPatch {
	ca := s.clusterCA()
	return kube.KubeletPatch{CA: pki.Bundle(ca.keys().Select([]string{s.state().Keys[ca.name].New}))}
}

// OldClientRoots is all that a node from before the rotation trusts, or nil unless every API server must satisfy such a node.
func (s *Scope) OldClientRoots() []pki.Key {
	if direction := s.direction(); direction.Back || !direction.SendsBridge(s.state().Trust) {
		return nil
	}
	ca := s.clusterCA()
	return ca.keys().Select([]string{s.state().Keys[ca.name].From})
}

// stalePods restarts early the pods that dial other nodes' kubelets, which send no bridge. A DaemonSet's pod is taken to dial its own.
func (c clusterCA) stalePods(ctx context.Context, at phases.Trust) (func(kube.Pod) string, error) {
	if !c.direction().SparesNodes(phases.Staged) || at != phases.Staged {
		return nil, nil
	}
	early := func(pod kube.Pod) bool {
		return pod.ReadsRootCA && pod.Workload.Kind != kube.DaemonSet && trust.NotAfter(pod.ScheduledAt, c.state().Milestones.RootCA)
	}
	accountOf := func(pod kube.Pod) kube.Ref { return kube.Ref{Namespace: pod.Namespace, Name: pod.ServiceAccount} }
	accounts := map[kube.Ref]bool{}
	for _, pod := range c.API.Running() {
		if early(pod) {
			accounts[accountOf(pod)] = true
		}
	}
	dialers, err := c.Kube.KubeletClients(ctx, slices.Collect(maps.Keys(accounts)))
	return func(pod kube.Pod) string {
		if early(pod) && dialers[accountOf(pod)] {
			return "may dial kubelets, and started before the CA reached it"
		}
		return ""
	}, err
}

// kubeletEvidence asks the nodes that a bridge spares whether they accept the new CA.
func (c clusterCA) kubeletEvidence(ctx context.Context, w *Witness, at phases.Trust) ([]finding.Finding, error) {
	if !c.direction().SparesNodes(at) {
		return nil, nil
	}
	request, err := probe.AsAdmin(c.incoming())
	if err != nil {
		return nil, err
	}
	var nodes []cloud.Instance
	for _, machine := range w.machines {
		if machine.Role == kops.Node && machine.State == cloud.Running {
			nodes = append(nodes, machine.Instance)
		}
	}
	lacking := check.Unpatched(c.API.Cached, c.KubeletPatch())
	for _, kubelet := range c.Prober.TryKubelets(ctx, nodes, request) {
		// One that is out of reach is known by its pod's word.
		if accepted, err := kubelet.Accepted(); err == nil && !accepted {
			lacking = append(lacking, report.Subject{Name: kubelet.Name, Reason: "its kubelet refuses the incoming CA"})
		}
	}
	return check.KubeletsRefuse(lacking), nil
}

// proveNoBridge shows that a client with only the outgoing CA now refuses each API server.
func (c clusterCA) proveNoBridge(ctx context.Context, w *Witness, row report.Check, outgoing pki.Key) (checks []report.Check) {
	if !c.state().Bridged || c.direction().Back {
		return nil
	}
	row.Verifier, row.Old, row.New = check.StateStore, verdict(c.incoming().Bridge != nil), report.Accepted
	if row.Old == report.Accepted {
		row.Detail = "the keyset still holds the bridge"
		checks = append(checks, row)
	}
	request, err := probe.AsAdmin(c.incoming())
	if err != nil {
		return append(checks, notTried(row, "API servers", err.Error()))
	}
	for _, server := range w.present(ctx, request) {
		row.Verifier, row.Detail = check.ClientOf+server.Name, ""
		if server.Err != nil {
			checks = append(checks, notTried(row, row.Verifier, server.Err.Error()))
			continue
		}
		row.Old, row.New = verdict(server.LeadsTo(outgoing)), verdict(server.LeadsTo(c.incoming()))
		checks = append(checks, row)
	}
	return checks
}
