package model

import (
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

// goal is what a finished command must have made of the world.
type goal struct {
	before     snapshot
	rotated    [credentialCount]bool
	tokens     bool // the static tokens are rotated
	leaves     bool // and the machines' own certificates
	rolledBack bool
	emergency  bool
	newKeys    int // the most that a keyset may have gained
	// The most times that each machine may have been replaced, or unlimited.
	masterRolls, nodeRolls int
}

// rollsOf is the most times that each machine of a group may have been replaced.
func (g goal) rollsOf(group *group) int {
	switch {
	case group.role.IsMaster():
		return g.masterRolls
	case group.karpenter && g.nodeRolls > 1:
		return unlimited // it also replaces, by itself, what each update makes drift
	}
	return g.nodeRolls
}

// judgeOutcome checks a world that has had time to settle after the last run.
func (w *world) judgeOutcome(g goal) {
	before := &world{state: g.before.state}
	w.judgeStore(g, before)
	w.judgeHolders(g)
	w.judgeMachines(g, before)
	w.judgeTidiness()
	w.judgeBridgeIsGone()
	for _, p := range w.pods {
		if p != nil && w.holdsRevokedToken(p) {
			w.violate("%v was left with a revoked token", p.Ref)
		}
	}
}

func (w *world) judgeStore(g goal, before *world) {
	for name := range credentialCount {
		was, is := before.keyset(name), w.keyset(name)
		switch gained := (is.all &^ was.all).count(); {
		case !g.rotated[name]:
			if is.holding != was.holding || is.all != was.all {
				w.violate("%v was changed, though it was not chosen", name)
			}
		case gained > g.newKeys:
			w.violate("%v gained %d keys", name, gained)
		case g.rolledBack && is.holding != was.holding:
			w.violate("%v signs with %v and trusts %v after the rollback", name, is.signs, is.trusts)
		case !g.rolledBack && (is.trusts != is.signs || was.signs == is.signs):
			w.violate("%v signs with %v and trusts %v at the end", name, is.signs, is.trusts)
		}
	}
	for i, token := range w.staticTokens() {
		changed, mustChange := token != before.staticTokens()[i], g.tokens && !g.rolledBack
		if changed != mustChange {
			w.violate("the static token %s changed: %t", kops.StaticTokens[i], changed)
		}
	}
	if g.rotated[encryptionKey] && !g.rolledBack && !w.keepsFirstEncryptionKey() {
		w.violate("the old encryption key, which earlier etcd backups need, was not archived")
	}
	if pending := w.plan(nil); len(pending) > 0 {
		w.violate("kOps has changes to apply: %s", pending[0].resource)
	}
}

// judgeHolders checks that all present the store's key, and that no verifier accepts another.
func (w *world) judgeHolders(g goal) {
	stored := w.stored()
	w.visitParties(false, func(p party) {
		for name := range credentialCount {
			held, want := p.credentials[name], stored[name]
			// A graceful rotation restarts no pod just for trusting one CA too many, and STS's cache is not rotator's.
			mayTrustMore := p.kind == podParty && !g.emergency || p.what == stsParty
			trustIsRight := held.trusts.has(want.signs) && (held.trusts == want.trusts || mayTrustMore)
			switch {
			case held.signs != 0 && held.signs != want.signs:
				w.violate("%v still presents %v of %v", p, held.signs, name)
			case held.trusts != 0 && !trustIsRight:
				w.violate("%v trusts %v of %v at the end, and the store %v", p, held.trusts, name, want.trusts)
			}
		}
	})
}

func (w *world) judgeMachines(g goal, before *world) {
	for _, group := range w.groups {
		if group.role == kops.Bastion {
			continue
		}
		for _, m := range w.membersOf(group, (*machine).alive) {
			_, boots := w.wouldBootWith(group, m.userData)
			switch {
			case m.warm && !boots:
				w.violate("the warm %v can never boot", m)
			case m.warm:
			case !m.connected:
				w.violate("%v never joined", m)
			case g.leaves && !g.rolledBack && m.bootedAt.Before(g.before.at):
				w.violate("%v still has its old certificates", m)
			case m.role.IsMaster() && w.shape.tokenFile && !slices.Equal(m.staticTokens, w.staticTokens()):
				w.violate("%v still accepts the old static tokens", m)
			}
		}
		rolls, launched := g.rollsOf(group), group.launched-before.groups[group.id].launched
		if rolls != unlimited && launched > rolls*group.size {
			w.violate("%v launched %d machines, though %d rolls of %d were enough", group, launched, rolls, group.size)
		}
	}
}

func (w *world) judgeTidiness() {
	for _, m := range w.machines {
		if m.alive() && m.group != nobody && (m.detached() || !m.deregisteredAt.IsZero() || m.node.Mark != kube.Unmarked) {
			w.violate("%v was left detached, deregistered or marked", m)
		}
	}
	if w.driftHeld {
		w.violate("Karpenter's drift was left held")
	}
}

// settle lets what is under way come to its end.
func (w *world) settle() {
	time.Sleep(time.Minute + 2*max(w.shape.masterBoot, w.shape.nodeBoot) + w.shape.stsRefresh)
}
