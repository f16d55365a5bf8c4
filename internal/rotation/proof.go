package rotation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"rotator/internal/exit"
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
		return report.Proof{}, exit.Refused.Errorf("%s has not been rotated, so there is no old credential to try", edges.Cluster.Name).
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
	return report.Proof{Header: r.header("proof"), RotationID: r.state.ID, Checks: checks}, refusal("verify", r.judgeProof(checks))
}

func (r *Run) proveStep(ctx context.Context, phase phases.Phase) error {
	return r.insist(ctx, phase, func(ctx context.Context) ([]finding, error) {
		checks, err := r.prove(ctx)
		if err != nil {
			return nil, err
		}
		r.journal.edit(func(state *checkpoint) { state.Audit.Proof = checks })
		return r.judgeProof(checks), nil
	})
}

func (r *Run) judgeProof(checks []report.Check) []finding {
	var alive, lockedOut, servers, others []report.Subject
	for _, check := range checks {
		subject := report.Subject{Name: check.Verifier, Reason: strings.TrimSuffix(check.Credential+": "+check.Detail, ": ")}
		switch unproven := check.Old == report.Unproven || check.New == report.Unproven; {
		case check.Old == report.Accepted:
			alive = append(alive, subject)
		case check.New == report.Refused:
			lockedOut = append(lockedOut, subject)
		case unproven && strings.HasPrefix(check.Verifier, apiServer):
			servers = append(servers, subject)
		case unproven:
			others = append(others, subject)
		}
	}
	hint := "replace those machines"
	if !r.state.finished() && !r.state.started(phases.Verify) {
		hint = "finish the rotation"
	}
	findings := slices.Concat(
		blocker("old-credential-works", hint, "an old credential still works in %s", words.Count(len(alive), "place")).mendable().transient().about(alive),
		blocker("new-credential-refused", hint, "a new credential is refused in %s", words.Count(len(lockedOut), "place")).mendable().transient().about(lockedOut),
		r.unprovenServers(servers),
	)
	if len(others) > 0 {
		findings = append(findings, warning("checks-unproven", "", "%s could not be made live, and are marked unproven", words.Count(len(others), "check")))
	}
	return findings
}

func (r *Run) prove(ctx context.Context) ([]report.Check, error) {
	if err := r.readSecrets(ctx); err != nil {
		return nil, err
	}
	fleet, err := r.survey(ctx, phases.Final)
	if err != nil {
		return nil, err
	}
	w := r.witness(ctx, fleet)
	var checks []report.Check
	for _, name := range r.state.Credentials {
		switch s := r.state.swap(name); {
		case slices.Contains(probed, name):
			for _, old := range r.keysets[name].Select(s.drop) {
				checks = append(checks, w.proveKey(ctx, fleet, name, old, r.key(name, s.to))...)
			}
		case name == phases.Tokens:
			checks = append(checks, w.proveStaticTokens(ctx)...)
		default:
			checks = append(checks, fromBootConfiguration(name, fleet))
		}
	}
	return checks, context.Cause(ctx)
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
	return append(checks, listing(row, "aggregation ConfigMap", ids, err, old.ID, current.ID))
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

func (w witness) proveStaticTokens(ctx context.Context) []report.Check {
	row := report.Check{Credential: phases.Tokens}
	if !w.shape.TokenAuthFile || w.archive == nil {
		return []report.Check{notTried(row, "masters", "no token file is in use, or no token was replaced")}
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
	return checks
}

// fromBootConfiguration is for what has no port to ask. It can convict but not acquit.
func fromBootConfiguration(name string, fleet roll.Fleet) report.Check {
	check := notTried(report.Check{Credential: name}, "boot configuration", "no machine booted with the old one; not tried live")
	if i := slices.IndexFunc(fleet.Machines, func(machine roll.Machine) bool { return machine.Stale != "" }); i >= 0 {
		check.Old, check.Detail = report.Accepted, fleet.Machines[i].ID+" "+fleet.Machines[i].Stale
	}
	return check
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
