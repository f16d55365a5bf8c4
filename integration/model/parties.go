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
	kind        partyKind
	what        string // with a %v for who, if that is set
	who         fmt.Stringer
	credentials credentials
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
			visit(party{kindOf(m.role), "%v", m, m.credentials})
		case !w.rules.meddled:
			if c, boots := w.wouldBootWith(w.groups[m.group], m.userData); boots {
				visit(party{kindOf(m.role), "%v, once it boots,", m, c})
			}
		}
	}
	for _, g := range w.groups {
		if c, boots := w.wouldBootWith(g, g.latest()); boots && !w.rules.meddled {
			visit(party{kindOf(g.role), "the next machine of %v", g, c})
		}
	}
}

func (w *world) visitWorkloads(visit func(party)) {
	client := func(what string, who fmt.Stringer, rootCAs, token keys) {
		visit(party{podParty, what, who, credentials{kubernetesCA: {trusts: rootCAs}, serviceAccount: {signs: token}}})
	}
	for _, p := range w.pods {
		if p != nil && p.running && w.machines[p.machine].alive() {
			token := p.token
			if !w.holdsRevokedToken(p) {
				token |= p.secretToken
			}
			client("the pod %v", &p.Ref, p.rootCAs, token)
		}
	}
	for i := range w.secrets {
		client("the Secret %v", &w.secrets[i].Ref, w.secrets[i].rootCAs, w.secrets[i].token)
	}
	for _, published := range w.rootCAs {
		client("kube-root-ca.crt", nil, published, 0)
	}
}

func (w *world) visitOutsiders(visit func(party)) {
	visit(party{outsider, "the aggregation ConfigMap", nil, credentials{
		kubernetesCA: {trusts: w.aggregation.clients}, aggregatorCA: {trusts: w.aggregation.requestHeaders},
	}})
	if !w.rules.meddled {
		visit(party{outsider, "the published JWKS", nil, credentials{serviceAccount: {trusts: w.jwks}}})
	}
}

// visitParties leaves the store's trust in the nodes' CAs out if it may be narrowed just now.
func (w *world) visitParties(storeMayBeNarrow bool, visit func(party)) {
	w.visitMachines(visit)
	w.visitWorkloads(visit)
	w.visitOutsiders(visit)
	if w.rules.sts {
		visit(party{outsider, stsParty, nil, credentials{serviceAccount: {trusts: w.stsCache}}})
	}
	visit(party{podParty, "an object in etcd", nil, credentials{encryptionKey: {signs: w.encrypted}}})
	if stored := w.stored(); !w.rules.meddled {
		if storeMayBeNarrow {
			stored[kubernetesCA].trusts, stored[ciliumCA].trusts = 0, 0
		}
		visit(party{masterParty, "the state store", nil, stored})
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
