package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/addonca"
	"rotator/internal/chain"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	addonCAsName = "addon-cas"
	// addonCALifetime is what kOps gives its own.
	addonCALifetime = 10 * 365 * 24 * time.Hour

	leavesChanging = "changing" // servers' certificates are being replaced
	leavesChanged  = "changed"  // pods that were scheduled later read the incoming ones
)

// addonCAs sign the certificates of add-ons' webhooks and APIs. kOps makes each once, in a
// Secret, and cert-manager issues from it. Package addonca has the order of the writes.
type addonCAs struct{ inObjects }

var addonCAsKind = kind{
	name: addonCAsName, optIn: true,
	// Only the API can tell whether there are any, and it may be down.
	find: func(context.Context, *Scope) []string { return []string{addonCAsName} },
	open: func(s *Scope, _ string) credential { return &addonCAs{inObjects{Scope: s, name: addonCAsName}} },
}

func (*addonCAs) describe() description {
	return description{
		name: addonCAsName, reach: phases.InObjects | phases.PodSecrets, note: "the CAs in kube-system/<addon>-ca, and their certificates and bundles",
		revives: "their old keys, and all that those ever signed and that has not expired",
	}
}

func (a *addonCAs) outages() []string {
	return only("Add-ons' webhooks and APIs are refused from the change of their CAs until their pods have restarted.", a.state().Emergency())
}

func (a *addonCAs) look(ctx context.Context) (objects addonca.Objects, err error) {
	if objects.Secrets, err = a.Kube.TLSSecrets(ctx, ""); err != nil {
		return objects, err
	}
	objects.Bundles, err = a.Kube.CABundles(ctx)
	return objects, err
}

// changes leaves out a CA that was made after the archive, or deleted since.
func (a *addonCAs) changes(objects addonca.Objects) (changes []addonca.Change, _ error) {
	cas, _ := objects.CAs()
	direction := a.direction()
	for _, ca := range cas {
		archived, known := a.values[ca.Name]
		if !known {
			continue
		}
		old, oldErr := chain.ParsePair(archived.Old, archived.Old)
		next, nextErr := chain.ParsePair(archived.New, archived.New)
		if err := cmp.Or(oldErr, nextErr); err != nil && (nextErr != nil || !a.state().Emergency()) {
			return nil, fault.Refused.Errorf("the kOps secret %s has no whole CA for %s: %w", a.archiveName(), ca.Name, err).WithHint(restoreArchive)
		}
		// Until the last phase of the way there, every server's chain leads to the old CA.
		change := addonca.Change{CA: ca, Bridged: !a.state().Emergency() && (!direction.Back || direction.Forward.Started(phases.Distrust))}
		change.Outgoing, change.Incoming = trust.Sides(direction, old, next)
		changes = append(changes, change)
	}
	return changes, nil
}

func goalAt(at phases.Trust) addonca.Step {
	switch {
	case trust.Settled(at):
		return addonca.Unbridge
	case trust.Promoting(at):
		return addonca.Reissue
	}
	return addonca.Widen
}

// pending returns the next writes of the first CA that has any. One bundle may hold several CAs.
func (a *addonCAs) pending(objects addonca.Objects, at phases.Trust) (addonca.Writes, error) {
	changes, err := a.changes(objects)
	for _, change := range changes {
		if writes, err := change.Next(objects, goalAt(at)); err != nil || len(writes.Names()) > 0 {
			return writes, err
		}
	}
	return addonca.Writes{}, err
}

func (a *addonCAs) check(ctx context.Context) []finding.Finding {
	findings, isAhead := a.checkArchive(ctx)
	if !isAhead {
		return findings
	}
	objects, err := a.look(ctx)
	if err != nil {
		return finding.Failure("cannot look for add-ons' CAs", err).Alone()
	}
	cas, others := objects.CAs()
	var obstacles, unwritable, unmounted []report.Subject
	pods := a.API.BySecret()
	for _, ca := range cas {
		obstacles = append(obstacles, objects.Obstacles(ca)...)
		unwritable = append(unwritable, a.tryWrites(ctx, objects.Touched(ca))...)
		for _, leaf := range objects.Leaves(ca) {
			if a.API.Synced && len(pods[leaf.Ref]) == 0 {
				unmounted = append(unmounted, report.Subject{Name: leaf.String(), Reason: "signed by " + ca.Name})
			}
		}
	}
	findings = slices.Concat(
		finding.Blocker("addon-ca-tangled", "change that, or pass --except "+a.name, "something depends on an add-on's CA in a way that rotator cannot follow").
			BlockingIf(!a.state().Emergency()).About(obstacles),
		finding.Blocker("addon-ca-unwritable", "let rotator change them, or pass --except "+a.name, "objects that depend on an add-on's CA cannot be written").
			BlockingIf(!a.state().Emergency()).About(unwritable),
		finding.Warning("addon-certificate-unmounted", "stop with --until reissue, and see that whatever serves them has loaded the new ones",
			"no running pod mounts these certificates, so rotator cannot restart their servers").About(unmounted),
		finding.Warning("addon-ca-left", "", "these are named like an add-on's CA, and are left alone").About(others),
	)
	if len(cas) == 0 {
		findings = append(findings, finding.Warning("addon-cas-absent", "", "the cluster has no add-on with a CA of kOps'"))
	}
	return findings
}

func (a *addonCAs) tryWrites(ctx context.Context, objects addonca.Objects) (refused []report.Subject) {
	note := func(object fmt.Stringer, err error) {
		if err != nil && !errors.Is(err, kube.ErrChanged) {
			refused = append(refused, report.Subject{Name: object.String(), Reason: err.Error()})
		}
	}
	for _, secret := range objects.Secrets {
		note(secret.Ref, a.Kube.TryWriteSecret(ctx, secret))
	}
	for _, bundles := range objects.Bundles {
		note(bundles, a.Kube.TryWriteCABundles(ctx, bundles))
	}
	return refused
}

func newAddonCAs(objects addonca.Objects) (map[string]pair, error) {
	cas, _ := objects.CAs()
	values := map[string]pair{}
	for _, ca := range cas {
		next, err := chain.NewRoot(ca.Certificate, addonCALifetime)
		if err != nil {
			return nil, err
		}
		key, err := chain.EncodeKey(next.Key)
		if err != nil {
			return nil, err
		}
		values[ca.Name] = pair{ca.Text(), append(chain.Encode(next.Chain...), key...)}
	}
	return values, nil
}

// deliver makes one step's writes, and leaves the next to the next look, by when API servers have seen these.
func (a *addonCAs) deliver(ctx context.Context, at phases.Trust) (wait.State, error) {
	objects, err := a.look(ctx)
	if err != nil {
		return wait.State{}, err
	}
	if err := a.keep(ctx, func() (map[string]pair, error) { return newAddonCAs(objects) }); err != nil {
		return wait.State{}, err
	}
	writes, err := a.pending(objects, at)
	switch {
	case err != nil:
		return wait.State{}, err
	case len(writes.Names()) > 0:
		return wait.State{For: words.Some(writes.Names()) + " to keep what rotator wrote", Hint: "stop whatever changes them back"}, a.apply(ctx, writes)
	case at == phases.Staged || a.moment(leavesChanging) == nil:
		return wait.State{}, nil
	}
	if err := a.noteMoment(ctx, leavesChanged, leavesChanging); err != nil {
		return wait.State{}, err
	}
	return wait.State{}, wait.Sleep(ctx, 2*time.Second) // a pod's time is in whole seconds
}

func (a *addonCAs) apply(ctx context.Context, writes addonca.Writes) error {
	if writes.Signs {
		if err := a.noteMoment(ctx, leavesChanging); err != nil {
			return err
		}
	}
	// cert-manager's injector may be quicker. The next look shows what is left.
	note := func(object string, err error) error {
		if err == nil {
			a.Progress.Info("wrote the " + object)
		} else if !errors.Is(err, kube.ErrChanged) {
			return fmt.Errorf("writing the %s: %w", object, err)
		}
		return nil
	}
	for _, secret := range writes.Secrets {
		if err := note(fmt.Sprint(secret), a.Kube.WriteSecret(ctx, secret)); err != nil {
			return err
		}
	}
	for _, bundles := range writes.Bundles {
		if err := note(bundles.String(), a.Kube.WriteCABundles(ctx, bundles)); err != nil {
			return err
		}
	}
	return nil
}

func (a *addonCAs) stalePods(ctx context.Context, at phases.Trust) (func(kube.Pod) string, error) {
	if at == phases.Staged || at == phases.Promoted {
		return nil, nil
	}
	if err := a.reread(ctx); err != nil {
		return nil, err
	}
	secrets, err := a.Kube.TLSSecrets(ctx, "")
	if err != nil {
		return nil, err
	}
	return a.podTest(addonca.Objects{Secrets: secrets})
}

// podTest goes by when a pod started, because nothing tells which servers load a changed file.
func (a *addonCAs) podTest(objects addonca.Objects) (func(kube.Pod) string, error) {
	// since has, for each Secret that changes, the time from which pods read the incoming certificate, or nil before it.
	since := map[kube.Ref]*time.Time{}
	if cas, _ := objects.CAs(); a.values == nil && !a.direction().Back {
		for _, ca := range cas {
			for _, leaf := range objects.Leaves(ca) {
				since[leaf.Ref] = nil
			}
		}
	}
	changes, err := a.changes(objects)
	for _, change := range changes {
		for _, leaf := range objects.Leaves(change.CA) {
			if !change.Signed(leaf) || a.moment(leavesChanging) != nil {
				since[leaf.Ref] = nil
			} else if changed := a.moment(leavesChanged); changed != nil {
				since[leaf.Ref] = changed
			}
		}
	}
	return func(pod kube.Pod) string {
		for _, name := range pod.Secrets {
			if at, changes := since[kube.Ref{Namespace: pod.Namespace, Name: name}]; changes && trust.NotAfter(pod.ScheduledAt, at) {
				return "started with the outgoing certificate in " + name
			}
		}
		return ""
	}, err
}

func (a *addonCAs) evidence(ctx context.Context, _ *Witness, at phases.Trust) ([]finding.Finding, error) {
	if err := a.reread(ctx); err != nil || a.values == nil {
		return nil, err
	}
	objects, err := a.look(ctx)
	if err != nil {
		return nil, err
	}
	writes, err := a.pending(objects, at)
	var undelivered []report.Subject
	for _, name := range writes.Names() {
		undelivered = append(undelivered, report.Subject{Name: name, Reason: "lacks the incoming CA"})
	}
	return finding.Blocker("addon-ca-undelivered", "stop whatever changes them back", "an add-on's CA has not reached all that depends on it").Mendable().About(undelivered), err
}

func (a *addonCAs) prove(ctx context.Context, _ *Witness) (checks []report.Check, _ error) {
	objects, err := a.look(ctx)
	if err := cmp.Or(err, a.reread(ctx)); err != nil {
		return nil, err
	}
	if cas, _ := objects.CAs(); len(cas) == 0 {
		return []report.Check{notTried(report.Check{Credential: a.name}, "Kubernetes", "the cluster has none")}, nil
	} else if a.values == nil {
		return a.proveUnchanged(report.Check{Credential: a.name}), nil
	}
	changes, err := a.changes(objects)
	if err != nil {
		return nil, err
	}
	stale, err := a.podTest(objects)
	for _, change := range changes {
		add := func(verifier string, outgoing, incoming bool, detail string) {
			row := report.Check{Credential: a.name, OldKey: change.Name, Verifier: verifier, Old: verdict(outgoing), New: verdict(incoming), Detail: detail}
			if !slices.Contains(checks, row) {
				checks = append(checks, row)
			}
		}
		replaced := change.Certificate.Equal(change.Incoming.Chain[0])
		add("Secret "+change.String(), !replaced, replaced, "")
		for _, verifier := range objects.Verifiers(change.CA) {
			outgoing, incoming := change.Trusted(verifier)
			add(verifier.Name, outgoing, incoming, "")
		}
		for _, leaf := range objects.Leaves(change.CA) {
			add("Secret "+leaf.String(), !change.Signed(leaf), change.Signed(leaf), "")
			for _, pod := range a.API.BySecret()[leaf.Ref] {
				if reason := stale(pod); reason != "" {
					add("pod "+pod.String(), true, false, reason)
				}
			}
		}
	}
	return checks, err
}
