package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

// unnoticed is how long before a termination another master may have died without rotator knowing.
const unnoticed = 250 * time.Millisecond

// rules say what the operator was promised.
type rules struct {
	graceful  bool // no one is refused, and nothing is ended undrained
	narrowing bool // the store may distrust the nodes' old CAs for the length of one update
	sts       bool // a role was named, so STS counts as a verifier
	// meddled means that someone else changed the store or the templates, so only what runs is judged.
	meddled bool
	// handOver means that a run is taken over, and may act until it notices.
	handOver bool
	// large skips the scan of all parties, which would cost more than the run that is measured.
	large bool
}

func (w *world) violate(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(w.violations) < 5 && !slices.ContainsFunc(w.violations, func(known string) bool { return strings.HasSuffix(known, text) }) {
		w.violations = append(w.violations, fmt.Sprintf("at %v: %s", time.Since(epoch), text))
	}
}

type partyKind int

const (
	masterParty partyKind = iota // verifies everyone
	nodeParty                    // verifies masters
	podParty                     // verifies masters and kubelets
	outsider                     // verifies what masters sign and pods carry
	partyKinds
)

// party is anyone who presents or verifies, or who would if they started now.
type party struct {
	kind        partyKind
	what        string
	who         fmt.Stringer
	credentials credentials
}

func (p party) String() string {
	if p.who == nil {
		return p.what
	}
	return fmt.Sprintf(p.what, p.who)
}

func (g *group) String() string { return g.name }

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
		case m.credentials != credentials{}:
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
		visit(party{outsider, "STS", nil, credentials{serviceAccount: {trusts: w.stsCache}}})
	}
	visit(party{podParty, "an object in etcd", nil, credentials{encryptionKey: {signs: w.encrypted}}})
	if stored := w.stored(); !w.rules.meddled {
		if storeMayBeNarrow {
			stored[kubernetesCA].trusts, stored[ciliumCA].trusts = 0, 0
		}
		visit(party{masterParty, "the state store", nil, stored})
	}
}

func verifies(verifier, presenter partyKind, name credential) bool {
	switch verifier {
	case nodeParty:
		return presenter == masterParty
	case outsider:
		return presenter == masterParty || name == serviceAccount
	}
	return true
}

func (w *world) judgeTrust() { w.judgeInvariant(w.rules.narrowing) }

// judgeInvariant checks that whatever anyone presents, everyone who must verify it trusts.
func (w *world) judgeInvariant(storeMayBeNarrow bool) {
	if !w.rules.graceful || w.rules.large {
		return
	}
	var presented, distrusted [partyKinds][credentialCount]keys
	w.visitParties(storeMayBeNarrow, func(p party) {
		for name, held := range &p.credentials {
			presented[p.kind][name] |= held.signs
			if held.trusts != 0 {
				distrusted[p.kind][name] |= ^held.trusts
			}
		}
	})
	for name := range credentialCount {
		for verifier := range partyKinds {
			for presenter := range partyKinds {
				if refused := presented[presenter][name] & distrusted[verifier][name]; refused != 0 && verifies(verifier, presenter, name) {
					refused &= -refused
					var by, of party
					w.visitParties(storeMayBeNarrow, func(p party) {
						if held := p.credentials[name]; p.kind == verifier && held.trusts != 0 && !held.trusts.has(refused) {
							by = p
						} else if p.kind == presenter && held.signs.has(refused) {
							of = p
						}
					})
					w.violate("%v refuses %v of %v, which %v presents", by, refused, name, of)
				}
			}
		}
	}
}

func (w *world) judgeWrite(p *process, c call) {
	if c.subject == checkpointURL {
		w.leaseHolder = p.id
		return
	}
	// The last rotation's record is copied, if absent, before the next takes the lease.
	if strings.HasPrefix(c.subject, historyURL) {
		return
	}
	if w.leaseHolder != p.id && c.service != kopsChild && !w.rules.handOver {
		w.violate("run %d made the write %q without the lease", p.id, c)
	}
	if !w.rules.large && !w.keyset(encryptionKey).trusts.has(w.encrypted) {
		w.violate("the encryption config lacks a key under which objects are stored")
	}
	w.judgeTrust()
}

func (w *world) judgePut(url string, earlier, written *object) {
	switch {
	case url == checkpointURL, strings.HasPrefix(url, historyURL):
		w.judgeText("the checkpoint", string(written.data))
	case !strings.HasPrefix(url, secretURL("")) && !slices.Contains(keysetURLs[:], url):
		w.violate("%s is not rotator's to write", url)
	case earlier != nil && url != keysetURLs[encryptionKey] && !written.keyset.all.has(earlier.keyset.all):
		w.violate("%s lost a key, which booting machines fetch by its ID", url)
	}
}

// secretMarks open a PEM private key, the same in base64, a P-256 key in SEC 1 and in PKCS #8, a JWT, and a printed key.
var secretMarks = []string{"PRIVATE KEY", "LS0tLS1CRUdJTi", "MHcCAQEE", "MIGHAgEAMBMG", "eyJhbGciOi", "PrivateKey"}

func (w *world) judgeText(where, text string) {
	contains := func(secret string) bool { return strings.Contains(text, secret) }
	if slices.ContainsFunc(secretMarks, contains) || slices.ContainsFunc(w.secretValues, contains) {
		w.violate("%s holds secret material", where)
	}
}

func (w *world) judgeDetaching(m *machine) {
	if m.role != kops.Node {
		w.violate("%v was detached, though only nodes surge", m)
	}
}

func (w *world) judgeTermination(m *machine) {
	if m.role == kops.Bastion {
		w.violate("a bastion was replaced")
	}
	if !w.rules.graceful || !m.up() {
		return
	}
	w.judgeInvariant(false)
	if m.node.NodePool != "" {
		w.violate("%v was ended behind Karpenter's back", m)
	}
	if m.node.Ready && slices.ContainsFunc(m.pods, func(id int) bool { return w.pods[id].needsEviction() }) {
		w.violate("%v was ended undrained", m)
	}
	if m.role != kops.ControlPlane {
		return
	}
	for _, g := range w.groups {
		if g.role == kops.ControlPlane && g.id != m.group && len(w.membersOf(g, (*machine).up)) == 0 && time.Since(g.silencedAt) > unnoticed {
			w.violate("%v was ended while the etcd member of %v was down", m, g)
		}
		if g.karpenter && !w.driftHeld && len(w.drifted(g)) > 0 {
			w.violate("%v was ended while Karpenter was free to replace drifted nodes", m)
		}
	}
}

func (w *world) holdsRevokedToken(p *pod) bool {
	secret := w.secretOf(p)
	return secret != nil && p.running && w.machines[p.machine].alive() && (p.secretToken == 0 || p.secretToken != secret.token)
}

// judgeReissue allows the one gap that Kubernetes forces, for one Secret at a time.
func (w *world) judgeReissue(secret *tokenSecret) {
	for _, p := range w.pods {
		if w.rules.graceful && p != nil && !p.Terminating && p.Workload.Kind != kube.Static && w.holdsRevokedToken(p) && w.secretOf(p) != secret {
			w.violate("%v was reissued while %v still held the revoked token of another Secret", secret.Ref, p.Ref)
		}
	}
}
