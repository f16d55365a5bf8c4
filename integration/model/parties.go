package model

import (
	"fmt"

	"rotator/internal/kops"
)

type partyKind int

const (
	masterParty partyKind = iota // verifies everyone
	nodeParty                    // verifies masters
	podParty                     // verifies masters and kubelets
	outsider                     // verifies what masters sign and pods carry
	partyKinds
)

const stsParty = "STS"

// party is anyone who presents or verifies, or who would if they started now.
type party struct {
	kind          partyKind
	what          string // with a %v for who, if that is set
	who           fmt.Stringer
	credentials   credentials
	dialsKubelets bool
}

func (p party) String() string {
	if p.who == nil {
		return p.what
	}
	return fmt.Sprintf(p.what, p.who)
}

func kindOf(role kops.Role) partyKind {
	if role.IsMaster() {
		return masterParty
	}
	return nodeParty
}

func (w *world) visitMachines(visit func(party)) {
	for _, m := range w.machines {
		switch {
		case !m.alive() || m.dud || m.group == nobody:
		case m.credentials != credentials{}: // nodeup has run
			visit(party{kind: kindOf(m.role), what: "%v", who: m, credentials: m.credentials})
		case !w.rules.meddled:
			if c, boots := w.wouldBootWith(w.groups[m.group], m.userData); boots {
				visit(party{kind: kindOf(m.role), what: "%v, once it boots,", who: m, credentials: c})
			}
		}
	}
	for _, g := range w.groups {
		if c, boots := w.wouldBootWith(g, g.latest()); boots && !w.rules.meddled {
			visit(party{kind: kindOf(g.role), what: "the next machine of %v", who: g, credentials: c})
		}
	}
}

func (w *world) visitWorkloads(visit func(party)) {
	client := func(what string, who fmt.Stringer, rootCAs, token keys, dialsKubelets bool) {
		visit(party{kind: podParty, what: what, who: who, credentials: credentials{kubernetesCA: {trusts: rootCAs}, serviceAccount: {signs: token}}, dialsKubelets: dialsKubelets})
	}
	for _, p := range w.pods {
		if p != nil && p.running && w.machines[p.machine].alive() {
			token := p.token
			if !w.holdsRevokedToken(p) {
				token |= p.secretToken
			}
			client("the pod %v", &p.Ref, p.rootCAs, token, w.workloads[p.workload].dialsKubelets && !p.stranded)
		}
	}
	for i := range w.secrets {
		client("the Secret %v", &w.secrets[i].Ref, w.secrets[i].rootCAs, w.secrets[i].token, false)
	}
	for _, published := range w.rootCAs {
		client("kube-root-ca.crt", nil, published, 0, false)
	}
}

func (w *world) visitOutsiders(visit func(party)) {
	visit(party{kind: outsider, what: "the aggregation ConfigMap", credentials: credentials{
		kubernetesCA: {trusts: w.aggregation.clients}, aggregatorCA: {trusts: w.aggregation.requestHeaders},
	}})
	if !w.rules.meddled {
		visit(party{kind: outsider, what: "the published JWKS", credentials: credentials{serviceAccount: {trusts: w.jwks}}})
	}
}

// visitParties leaves the store's trust in the nodes' CAs out if it may be narrowed just now.
func (w *world) visitParties(storeMayBeNarrow bool, see func(party)) {
	common, unseen := w.commonBridge(), w.signedByNodesAlone()
	visit := func(p party) {
		// With one roll, only a pod that dials kubelets is promised to believe them.
		if held := &p.credentials[kubernetesCA]; p.kind == podParty && !p.dialsKubelets && held.trusts != 0 {
			held.trusts |= unseen
		}
		see(common.crossing(p))
	}
	w.visitMachines(visit)
	w.visitWorkloads(visit)
	w.visitOutsiders(visit)
	if w.rules.sts {
		visit(party{kind: outsider, what: stsParty, credentials: credentials{serviceAccount: {trusts: w.stsCache}}})
	}
	visit(party{kind: podParty, what: "an object in etcd", credentials: credentials{encryptionKey: {signs: w.encrypted}}})
	if stored := w.stored(); !w.rules.meddled {
		if storeMayBeNarrow {
			stored[kubernetesCA].trusts, stored[ciliumCA].trusts = 0, 0
		}
		visit(party{kind: masterParty, what: "the state store", credentials: stored})
	}
}

// verifies reports whether one kind of party ever checks what another presents.
func verifies(verifier, presenter partyKind, name credential) bool {
	switch verifier {
	case nodeParty:
		return presenter == masterParty
	case outsider:
		return presenter == masterParty || name == serviceAccount
	}
	return true
}
