package model

import (
	"bytes"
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
	bridged   bool // nodes and pods may know only the old CA while every master sends a bridge
	sts       bool // a role was named, so STS counts as a verifier
	mayDip    bool // nodes may be missing
	forcePods bool // Jobs may be lost
	// meddled means that someone else changed the store or the templates, so only what runs is judged.
	meddled bool
	// handOver means that a run is taken over, and may act until it notices.
	handOver bool
	// large skips the scan of all parties, which would cost more than the run that is measured.
	large bool
}

// mostViolations keeps a failure short: later ones mostly follow from the first.
const mostViolations = 5

// violate records a broken promise, once.
func (w *world) violate(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	repeated := slices.ContainsFunc(w.violations, func(known string) bool { return strings.HasSuffix(known, text) })
	if !repeated && len(w.violations) < mostViolations {
		w.violations = append(w.violations, fmt.Sprintf("at %v: %s", time.Since(epoch), text))
	}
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
				refused := presented[presenter][name] & distrusted[verifier][name]
				if refused != 0 && verifies(verifier, presenter, name) {
					w.blame(storeMayBeNarrow, verifier, presenter, name, refused.lowest())
				}
			}
		}
	}
}

// blame names a party that refuses a key and one that presents it.
func (w *world) blame(storeMayBeNarrow bool, verifier, presenter partyKind, name credential, key keys) {
	var refusing, presenting party
	w.visitParties(storeMayBeNarrow, func(p party) {
		switch held := p.credentials[name]; {
		case p.kind == verifier && held.trusts != 0 && !held.trusts.has(key):
			refusing = p
		case p.kind == presenter && held.signs.has(key):
			presenting = p
		}
	})
	w.violate("%v refuses %v of %v, which %v presents", refusing, key, name, presenting)
}

func (w *world) judgeWrite(p *process, c call) {
	if c.subject == checkpointURL {
		w.leaseHolder = p.id
		return
	}
	// The last rotation's record is copied, if absent, before the next takes the lease, which needs a store that was tried.
	if strings.HasPrefix(c.subject, historyURL) || c.subject == conditionsURL {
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
	case url == checkpointURL, url == conditionsURL, strings.HasPrefix(url, historyURL):
		w.judgeText("the checkpoint", string(written.data))
	case w.rules.bridged && written.config != nil:
		if !bytes.HasPrefix(written.data, earlier.data) && !bytes.HasPrefix(earlier.data, written.data) {
			w.violate("%s was changed by more than a last line", url)
		}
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
		otherMember := g.role == kops.ControlPlane && g.id != m.group
		if otherMember && len(w.membersOf(g, (*machine).up)) == 0 && time.Since(g.silencedAt) > unnoticed {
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
	if !w.rules.graceful {
		return
	}
	for _, p := range w.pods {
		if p == nil || p.Terminating || p.Workload.Kind == kube.Static {
			continue
		}
		if w.holdsRevokedToken(p) && w.secretOf(p) != secret {
			w.violate("%v was reissued while %v still held the revoked token of another Secret", secret.Ref, p.Ref)
		}
	}
}
