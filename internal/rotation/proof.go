package rotation

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const (
	// apiServer starts the name of a verifier that must not stay unproven.
	apiServer = "API server "
	// These verifiers are no machines, so no roll mends them.
	stateStore          = "state store"
	archiveVerifier     = "archive"
	aggregationVerifier = "aggregation ConfigMap"
	discoveryService    = "discovery service"
	// listedKubelets is how many kubelets with the same result get a row each.
	listedKubelets = 10
)

// Verify tries the latest rotation's old credentials on every verifier.
func Verify(ctx context.Context, edges Edges) (report.Proof, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return report.Proof{}, err
	}
	if r.state == nil {
		return report.Proof{}, fault.Refused.Errorf("%s has not been rotated, so there is no old credential to try", edges.Cluster.Name).
			WithHint("`rotator inspect` shows its credentials")
	}
	// A keyset that was not read has no old keys to try, and would pass for that reason.
	if err := r.requireKeysets(r.state.keysetNames()...); err != nil {
		return report.Proof{}, err
	}
	checks, err := r.prove(ctx)
	if err != nil {
		return report.Proof{}, err
	}
	return report.Proof{Header: r.header("proof"), RotationID: r.state.ID, Checks: checks}, refusal("verify", append(r.judgeProof(checks), r.verifyHealth(ctx)...))
}

func (r *Run) proveStep(ctx context.Context, phase phases.Phase) error {
	// An API server on its way out may have added its CAs once more, in this rotation or an earlier one.
	if err := r.pruneAggregation(ctx); err != nil {
		return err
	}
	return r.insist(ctx, phase, func(ctx context.Context) ([]finding, error) {
		checks, err := r.prove(ctx)
		if err != nil {
			return nil, err
		}
		r.journal.edit(func(state *checkpoint) { state.Audit.Proof = checks })
		return r.judgeProof(checks), nil
	})
}

func (r *Run) prove(ctx context.Context) ([]report.Check, error) {
	if err := r.readSecrets(ctx); err != nil {
		return nil, err
	}
	fleet, err := r.survey(ctx, phases.Final)
	if err != nil {
		return nil, err
	}
	// A machine of a group that the listing left out would not be asked.
	if err := refusal("verify", r.checkListings(ctx)); err != nil {
		return nil, err
	}
	w := r.witness(ctx, fleet)
	var checks []report.Check
	for _, name := range r.state.Credentials {
		more, err := w.proveCredential(ctx, fleet, name)
		if err != nil {
			return nil, err
		}
		checks = append(checks, more...)
	}
	return append(checks, r.proveAggregation(ctx)...), context.Cause(ctx)
}

func (w witness) proveCredential(ctx context.Context, fleet roll.Fleet, name string) ([]report.Check, error) {
	if name == phases.Tokens {
		return w.proveStaticTokens(ctx)
	}
	booted, err := w.fromBootConfiguration(ctx, name, fleet)
	if err != nil || !slices.Contains(probed, name) {
		return []report.Check{booted}, err
	}
	var checks []report.Check
	s := w.state.swap(name)
	for _, old := range w.keysets[name].Select(s.drop) {
		checks = append(checks, w.proveKey(ctx, fleet, name, old, w.key(name, s.to))...)
	}
	// A kubelet that is out of reach is still known by what it booted with.
	if booted.Old == report.Accepted {
		checks = append(checks, booted)
	}
	return checks, nil
}

// readSecrets learns what writeSecrets would have, without writing.
func (r *Run) readSecrets(ctx context.Context) error {
	if err := r.readArchive(ctx); err != nil {
		return err
	}
	for name := range r.wantedSecrets(r.state.Trust) {
		live, err := r.edges.Cluster.Secret(ctx, name)
		if err != nil {
			return err
		}
		r.noteWrite(name, live.ModifiedAt)
	}
	return nil
}

func (w witness) proveKey(ctx context.Context, fleet roll.Fleet, name string, old, current pki.Key) []report.Check {
	row := report.Check{Credential: name, OldKey: old.ID}
	var checks []report.Check
	if old.CanSign() {
		checks = compare(row, apiServer, w.try(ctx, name, old), w.try(ctx, name, current))
	} else {
		checks = []report.Check{notTried(row, "API servers", "the store has no private key for it")}
	}
	if name == phases.ServiceAccount {
		return append(checks, w.proveJWKS(ctx, row, old, current)...)
	}
	if name == phases.KubernetesCA {
		checks = append(checks, w.proveKubelets(ctx, fleet, row, old, current)...)
	}
	aggregation, err := w.edges.Kube.Aggregation(ctx)
	ids := w.keysets[name].IDsIn(*aggregationBundles(&aggregation)[name])
	return append(checks, listing(row, aggregationVerifier, ids, err, old.ID, current.ID))
}

func (w witness) proveJWKS(ctx context.Context, row report.Check, old, current pki.Key) []report.Check {
	var checks []report.Check
	add := func(verifier string, jwks []byte, err error) {
		listed, malformed := probe.KeyIDs(jwks)
		currentID := ""
		if current.Certificate != nil {
			currentID = current.TokenKeyID()
		}
		checks = append(checks, listing(row, verifier, listed, cmp.Or(err, malformed), old.TokenKeyID(), currentID))
	}
	if url := w.edges.Cluster.Spec.Discovery.Service.URL; url != "" {
		listed, err := w.prober.IssuerKeys(ctx, url, w.keysets[phases.ServiceAccount].Keys)
		checks = append(checks, listing(row, discoveryService, listed, err, old.ID, current.ID))
	}
	if jwks, published, err := w.edges.Cluster.PublishedJWKS(ctx); published {
		add("published JWKS", jwks, err)
		return checks
	}
	for _, server := range w.prober.JWKS(ctx, w.masters) {
		add("JWKS of "+server.Name, server.Body, server.Err)
	}
	return checks
}

func (w witness) proveKubelets(ctx context.Context, fleet roll.Fleet, row report.Check, old, current pki.Key) []report.Check {
	instances := slices.DeleteFunc(roll.Instances(fleet.Machines), func(instance cloud.Instance) bool { return instance.State != cloud.Running })
	try := func(key pki.Key) []probe.Server {
		request, err := probe.AsAdmin(key)
		if err != nil {
			return probe.NoneAsked(err)
		}
		return w.prober.TryKubelets(ctx, instances, request)
	}
	return foldKubelets(compare(row, "kubelet ", try(old), try(current)))
}

// foldKubelets gives many kubelets with the same result one row, but names each that accepts the old CA.
func foldKubelets(checks []report.Check) []report.Check {
	byResult := map[report.Outcome][]report.Check{}
	for _, check := range checks {
		byResult[check.Old+check.New] = append(byResult[check.Old+check.New], check)
	}
	var folded []report.Check
	for _, result := range slices.Sorted(maps.Keys(byResult)) {
		rows := byResult[result]
		if len(rows) > listedKubelets && rows[0].Old != report.Accepted {
			rows[0].Verifier = words.Count(len(rows), "kubelet")
			rows = rows[:1]
		}
		folded = append(folded, rows...)
	}
	return folded
}

func (w witness) proveStaticTokens(ctx context.Context) ([]report.Check, error) {
	row := report.Check{Credential: phases.Tokens}
	switch {
	case w.archiveLost(phases.Tokens):
		return []report.Check{notTried(row, archiveVerifier, w.archiveGone().Error())}, nil
	case w.archive == nil && w.state.Rollback == nil:
		row.Verifier, row.Old, row.New, row.Detail = stateStore, report.Accepted, report.Unproven, "no token has been replaced yet"
		return []report.Check{row}, nil
	case w.archive == nil:
		return []report.Check{notTried(row, "masters", "no token was replaced")}, nil
	case !w.shape.TokenAuthFile:
		return w.storedStaticTokens(ctx)
	}
	// A live token goes only to a server that a trusted CA vouches for.
	ca := w.keysets[phases.KubernetesCA]
	try := func(token []byte) []probe.Server {
		return w.present(ctx, probe.Request{Bearer: string(token), Roots: ca.Select(ca.TrustedIDs())})
	}
	var checks []report.Check
	for _, name := range slices.Sorted(maps.Keys(w.archive.Tokens)) {
		outgoing, incoming := w.staticTokens(w.archive.Tokens[name])
		row.OldKey = name
		checks = append(checks, compare(row, apiServer, try(outgoing), try(incoming))...)
	}
	return checks, nil
}

// storedStaticTokens is for a cluster whose API servers accept none of them.
func (r *Run) storedStaticTokens(ctx context.Context) ([]report.Check, error) {
	check := notTried(report.Check{Credential: phases.Tokens}, "masters", "no token file is in use")
	for _, name := range slices.Sorted(maps.Keys(r.archive.Tokens)) {
		live, err := r.edges.Cluster.Secret(ctx, name)
		if err != nil {
			return nil, err
		}
		if outgoing, _ := r.staticTokens(r.archive.Tokens[name]); bytes.Equal(live.Data, outgoing) {
			check.Verifier, check.Old, check.Detail = stateStore, report.Accepted, "the kOps secret "+name+" has its outgoing value"
			break
		}
	}
	return []report.Check{check}, nil
}

// fromBootConfiguration judges what has no port to ask, by one credential alone. It can convict but not acquit.
func (r *Run) fromBootConfiguration(ctx context.Context, name string, fleet roll.Fleet) (report.Check, error) {
	check := notTried(report.Check{Credential: name}, "boot configuration", "no machine booted with the old one; not tried live")
	alone := *r
	alone.state, alone.secretsWrittenAt = narrowedTo(name, r.state), time.Time{}
	if name == phases.EncryptionKey {
		config, err := r.edges.Cluster.Secret(ctx, kops.EncryptionSecret)
		switch final := r.encryptionConfig(phases.Final); {
		case err != nil:
			return check, err
		case r.archiveLost(name):
			check.Detail = r.archiveGone().Error()
		case final == nil && r.state.Rollback == nil, final != nil && !bytes.Equal(config.Data, final) && r.archive.Encryption.made(config.Data):
			check.Verifier, check.Old, check.Detail = stateStore, report.Accepted, "the kOps secret "+kops.EncryptionSecret+" still has the outgoing key"
			return check, nil
		}
		alone.noteWrite(kops.EncryptionSecret, config.ModifiedAt)
	}
	for _, machine := range fleet.Machines {
		if machine.Stale == "" || !alone.reaches(machine.Role) {
			continue
		}
		boot, err := r.instanceBoot(ctx, machine.Instance)
		if err != nil {
			return check, err
		}
		if reason := cmp.Or(alone.staleness(boot, machine.Role, phases.Final), alone.tooOld(machine)); reason != "" {
			check.Old, check.Detail = report.Accepted, machine.ID+" "+reason
			break
		}
	}
	return check, nil
}

// compare pairs each server's answers to the old credential and to the new.
func compare(row report.Check, kind string, old, current []probe.Server) []report.Check {
	var checks []report.Check
	for _, server := range old {
		check := row
		check.Verifier, check.New = kind+server.Name, report.Unproven
		check.Old, check.Detail = outcome(server)
		if i := slices.IndexFunc(current, func(other probe.Server) bool { return other.Name == server.Name }); i >= 0 {
			var detail string
			check.New, detail = outcome(current[i])
			check.Detail = cmp.Or(check.Detail, detail)
		}
		checks = append(checks, check)
	}
	return checks
}

func outcome(server probe.Server) (report.Outcome, string) {
	accepted, err := server.Accepted()
	if err != nil {
		return report.Unproven, err.Error()
	}
	return verdict(accepted), ""
}

// listing is the check of a verifier that is a list of keys, which err may have kept from being read.
func listing(row report.Check, verifier string, listed []string, err error, old, current string) report.Check {
	if err != nil {
		return notTried(row, verifier, err.Error())
	}
	row.Verifier, row.Old, row.New = verifier, verdict(slices.Contains(listed, old)), verdict(slices.Contains(listed, current))
	return row
}

func notTried(row report.Check, verifier, why string) report.Check {
	row.Verifier, row.Old, row.New, row.Detail = verifier, report.Unproven, report.Unproven, why
	return row
}

func verdict(accepted bool) report.Outcome {
	if accepted {
		return report.Accepted
	}
	return report.Refused
}
