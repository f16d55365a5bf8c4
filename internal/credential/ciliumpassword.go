package credential

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"rotator/internal/check"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/ipsec"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	ciliumPasswordName = "ciliumpassword" // of the kOps secret too
	ciliumAddon        = "networking.cilium.io"

	keySent       = "sent"       // Cilium's Secret was changed, or was about to be
	keyArrived    = "arrived"    // every agent has reported that key since
	keyRenumbered = "renumbered" // the old key comes back under a later ID
)

var ciliumSecret = kube.Ref{Namespace: "kube-system", Name: "cilium-ipsec-keys"}

// ciliumPassword is the key of Cilium's IPsec tunnels. Agents load a new one from their Secret, and
// drop the old a few minutes later, so all must get it at once: before any machine is replaced.
//
// The kOps secret follows only then. Masters apply it when they please, as in the middle of their own roll.
type ciliumPassword struct{ inObjects }

var ciliumPasswordKind = kind{
	name: ciliumPasswordName, optIn: true,
	find: func(_ context.Context, s *Scope) []string {
		return only(ciliumPasswordName, s.cluster().Spec.Networking.Cilium != nil && slices.Contains(s.Store.SecretNames, ciliumPasswordName))
	},
	absent: func(s *Scope) []report.Subject {
		if !slices.Contains(s.Store.SecretNames, ciliumPasswordName) {
			return nil
		}
		return []report.Subject{{Name: ciliumPasswordName, Reason: "the cluster does not use Cilium"}}
	},
	open: func(s *Scope, _ string) credential {
		return &ciliumPassword{inObjects{Scope: s, name: ciliumPasswordName}}
	},
}

func (*ciliumPassword) describe() description {
	return description{name: ciliumPasswordName, reach: phases.InObjects, note: "Cilium's IPsec key; the next gets the next key ID", revives: "the old key, under a later key ID"}
}

// tunnels is what Cilium uses now.
type tunnels struct {
	ipsec.Agents
	secret    kube.Secret
	hasSecret bool
	// key is that in the Secret, which someone may have rotated without telling kOps, or else kOps'.
	key ipsec.Key
}

func (c *ciliumPassword) look(ctx context.Context) (t tunnels, err error) {
	t.Nodes = slices.DeleteFunc(c.API.Nodes(), func(node kube.Node) bool { return c.API.Ended(node.InstanceID) })
	t.Pods = c.API.Running()
	if t.Cilium, err = c.Kube.Cilium(ctx); err != nil {
		return t, err
	}
	if t.secret, t.hasSecret, err = c.Kube.Secret(ctx, ciliumSecret); err != nil {
		return t, err
	}
	if !t.hasSecret && !t.Encrypt() {
		t.key, err = c.stored(ctx)
		return t, err
	}
	if t.key, err = ipsec.Parse(t.secret.Data[ipsec.Field]); err != nil {
		return t, fault.Refused.Errorf("the Secret %s is missing, or has no key to replace: %w", ciliumSecret, err).WithHint("give it the key that Cilium's agents use")
	}
	return t, nil
}

func (c *ciliumPassword) stored(ctx context.Context) (ipsec.Key, error) {
	secret, err := c.cluster().Secret(ctx, ciliumPasswordName)
	if err != nil {
		return ipsec.Key{}, err
	}
	key, err := ipsec.ParseStored(secret.Data)
	if err != nil {
		err = fault.Refused.Errorf("the kOps secret %s has no key to replace: %w", ciliumPasswordName, err).WithHint("mend it with `kops create secret ciliumpassword --force`")
	}
	return key, err
}

// keys needs the archive.
func (c *ciliumPassword) keys() (outgoing, incoming ipsec.Key, _ error) {
	old, oldErr := ipsec.Parse(c.values[c.name].Old)
	next, nextErr := ipsec.Parse(c.values[c.name].New)
	if err := cmp.Or(oldErr, nextErr); err != nil {
		return old, next, fault.Refused.Errorf("the kOps secret %s is damaged: %w", c.archiveName(), err).WithHint(restoreArchive)
	}
	if c.moment(keyRenumbered) != nil {
		old = old.After(next)
	}
	outgoing, incoming = trust.Sides(c.direction(), old, next)
	return outgoing, incoming, nil
}

func (c *ciliumPassword) outages() []string {
	return []string{"Cilium's manifest changes, for which kOps marks the Nodes of that moment as needing an update. They do not."}
}

func (c *ciliumPassword) check(ctx context.Context) []finding.Finding {
	findings, isAhead := c.checkArchive(ctx)
	if _, err := c.stored(ctx); err != nil {
		return append(findings, finding.Failure("cannot read Cilium's key", err))
	}
	if !isAhead {
		return findings
	}
	t, err := c.look(ctx)
	if err == nil && t.hasSecret {
		err = c.Kube.TryWriteSecret(ctx, t.with(t.key.Next()))
	}
	if err != nil {
		return finding.Failure("cannot replace Cilium's key", err).Alone()
	}
	if !t.Encrypt() {
		return finding.Warning("cilium-key-unused", "", "Cilium does not use IPsec here, so its key is replaced and no agent is waited for").Alone()
	}
	return slices.Concat(
		finding.Blocker("cilium-cannot-rotate", "change that, or pass --except "+c.name, "Cilium's agents cannot be given a new key safely").About(t.Obstacles()),
		finding.Blocker("cilium-agents-unready", "mend or remove those Nodes", "Nodes could be cut off by a new IPsec key").
			BlockingIf(!c.state().Emergency()).About(t.unready()),
	)
}

func (t tunnels) unready() []report.Subject { return slices.Concat(t.Deaf(), t.NotOn(t.key.ID)) }

func (t tunnels) with(key ipsec.Key) kube.Secret {
	return kube.Secret{Ref: ciliumSecret, Version: t.secret.Version, Data: map[string][]byte{ipsec.Field: key.Line()}}
}

func (c *ciliumPassword) deliver(ctx context.Context, at phases.Trust) (wait.State, error) {
	t, err := c.look(ctx)
	if err != nil {
		return wait.State{}, err
	}
	err = c.keep(ctx, func() (map[string]pair, error) {
		return map[string]pair{c.name: {t.key.Line(), t.key.Next().Line()}}, nil
	})
	if err != nil || c.values == nil || !t.hasSecret {
		return wait.State{}, err
	}
	outgoing, incoming, err := c.keys()
	if err != nil {
		return wait.State{}, err
	}
	if !t.key.Equal(incoming) {
		return c.send(ctx, t, outgoing, incoming)
	}
	if behind := t.NotOn(incoming.ID); len(behind) > 0 {
		return wait.State{For: fmt.Sprintf("Cilium's agent on %s, which %s", behind[0].Name, behind[0].Reason), Hint: "restart that agent, or remove the Node"}, nil
	}
	return c.awaitOverlap(ctx, t, at)
}

func (c *ciliumPassword) send(ctx context.Context, t tunnels, outgoing, incoming ipsec.Key) (wait.State, error) {
	sent, back := wait.State{For: "Cilium's agents to load their key"}, c.direction().Back
	switch unready := t.unready(); {
	case !t.key.SameSecret(outgoing) && !t.key.SameSecret(incoming) && !c.state().Emergency():
		return sent, fault.Refused.Errorf("someone gave the Secret %s another key during the rotation", ciliumSecret).
			WithHint("restore its previous key, or let --escalate replace it afresh")
	// Two agents use the lower of their IDs, so the old ID serves only while some agent still has it.
	case back && c.moment(keyRenumbered) == nil && t.Reporting(incoming.ID) == 0:
		return sent, c.noteMoment(ctx, keyRenumbered)
	case !back && !c.state().Emergency() && len(unready) > 0:
		return wait.State{For: fmt.Sprintf("the Node %s, which %s, before Cilium's key changes", unready[0].Name, unready[0].Reason), Hint: "mend or remove that Node"}, nil
	}
	if err := c.noteMoment(ctx, keySent, keyArrived); err != nil {
		return sent, err
	}
	if err := c.Kube.WriteSecret(ctx, t.with(incoming)); err != nil {
		return sent, err
	}
	c.Progress.Info(fmt.Sprintf("gave Cilium's agents %v", incoming))
	return sent, nil
}

// awaitOverlap ends the last phase only when agents no longer accept the outgoing key, which none of them reports.
func (c *ciliumPassword) awaitOverlap(ctx context.Context, t tunnels, at phases.Trust) (wait.State, error) {
	if c.moment(keySent) == nil || !t.Encrypt() {
		return wait.State{}, nil
	}
	if c.moment(keyArrived) == nil {
		if err := c.noteMoment(ctx, keyArrived); err != nil {
			return wait.State{}, err
		}
	}
	if at == phases.Final && c.API.Now().Before(c.moment(keyArrived).Add(t.Overlap())) {
		return wait.State{For: fmt.Sprintf("Cilium's agents to drop the outgoing key, %v after they got the new", t.Overlap()), Advanced: true}, nil
	}
	return wait.State{}, nil
}

// settled returns the key that kOps is to have at a point of trust, which is none before agents have it.
func (c *ciliumPassword) settled(ctx context.Context, at phases.Trust) (_ ipsec.Key, due bool, _ error) {
	if err := c.reread(ctx); err != nil || c.values == nil || at == phases.Staged || at == phases.Regenerated {
		return ipsec.Key{}, false, err
	}
	_, incoming, err := c.keys()
	return incoming, err == nil, err
}

func (c *ciliumPassword) write(ctx context.Context, at phases.Trust) error {
	incoming, due, err := c.settled(ctx, at)
	if !due {
		return err
	}
	if stored, err := c.stored(ctx); err == nil && stored.Equal(incoming) {
		return nil
	}
	_, err = c.ensureSecret(ctx, ciliumPasswordName, incoming.Stored(), nil)
	return err
}

func (c *ciliumPassword) unpublished(ctx context.Context, at phases.Trust) (string, error) {
	incoming, due, err := c.settled(ctx, at)
	if !due {
		return "", err
	}
	manifest, err := c.cluster().AddonManifest(ctx, ciliumAddon)
	if err != nil || manifest == nil || incoming.In(manifest) {
		return "", err
	}
	return "Cilium's manifest has another IPsec key", nil
}

func (c *ciliumPassword) evidence(ctx context.Context, _ *Witness, _ phases.Trust) ([]finding.Finding, error) {
	if err := c.reread(ctx); err != nil || c.values == nil {
		return nil, err
	}
	_, incoming, err := c.keys()
	if err != nil {
		return nil, err
	}
	t, err := c.look(ctx)
	behind := t.NotOn(incoming.ID)
	if t.hasSecret && !t.key.Equal(incoming) {
		behind = []report.Subject{{Name: "the Secret " + ciliumSecret.String(), Reason: "has another key"}}
	}
	return finding.Blocker("cilium-key-undelivered", "restart those agents, or remove the Nodes", "Cilium does not use %v everywhere", incoming).Mendable().About(behind), err
}

func (c *ciliumPassword) prove(ctx context.Context, _ *Witness) ([]report.Check, error) {
	row := report.Check{Credential: c.name}
	if err := c.reread(ctx); err != nil || c.values == nil {
		return c.proveUnchanged(row), err
	}
	outgoing, incoming, err := c.keys()
	if err != nil {
		return nil, err
	}
	row.OldKey = strconv.Itoa(outgoing.ID)
	holder := func(name string, hasOutgoing, hasIncoming bool) report.Check {
		row := row
		row.Verifier, row.Old, row.New = name, verdict(hasOutgoing), verdict(hasIncoming)
		return row
	}
	stored, storedErr := c.stored(ctx)
	manifest, manifestErr := c.cluster().AddonManifest(ctx, ciliumAddon)
	t, err := c.look(ctx)
	if err := cmp.Or(storedErr, manifestErr, err); err != nil {
		return nil, err
	}
	checks := []report.Check{holder(check.StateStore, stored.SameSecret(outgoing), stored.Equal(incoming))}
	if manifest != nil {
		checks = append(checks, holder("Cilium's manifest", outgoing.In(manifest), incoming.In(manifest)))
	}
	if t.hasSecret {
		checks = append(checks, holder("Secret "+ciliumSecret.String(), t.key.SameSecret(outgoing), t.key.Equal(incoming)))
	}
	agents := notTried(row, "Cilium's agents", "none reports an IPsec key")
	if behind := t.NotOn(incoming.ID); len(behind) > 0 {
		agents = holder(agents.Verifier, t.Reporting(outgoing.ID) > 0, false)
		agents.Detail = behind[0].Name + " " + behind[0].Reason
	} else if count := t.Reporting(incoming.ID); count > 0 {
		agents.New, agents.Detail = report.Accepted, fmt.Sprintf("%v is reported by %s; their kernels were not asked for the outgoing key", incoming, words.Count(count, "Node"))
	}
	return append(checks, agents), nil
}
