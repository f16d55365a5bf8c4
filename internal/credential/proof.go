package credential

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"rotator/internal/check"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// listedKubelets is how many kubelets with the same result get a row each.
const listedKubelets = 10

// Prove tries each outgoing credential on every verifier. The machines have been judged at the end of the way.
func (s *Set) Prove(ctx context.Context, machines []roll.Machine) ([]report.Check, error) {
	w := s.witness(machines)
	var checks []report.Check
	for _, each := range rotated[credential](s) {
		more, err := each.prove(ctx, w)
		if err != nil {
			return nil, err
		}
		checks = append(checks, more...)
	}
	return slices.Concat(checks, w.proveEtcdKeys(ctx), s.proveAggregation(ctx)), context.Cause(ctx)
}

// proveKeys tries each outgoing key of a keyset on the API servers, and on the others that verify it.
func (w *Witness) proveKeys(ctx context.Context, c credential, k keyset, requestWith requestMaker, others func(row report.Check, outgoing pki.Key) []report.Check) ([]report.Check, error) {
	booted, err := w.fromBoot(ctx, c)
	if err != nil {
		return nil, err
	}
	var checks []report.Check
	for _, outgoing := range k.outgoing() {
		row := report.Check{Credential: k.name, OldKey: outgoing.ID}
		if outgoing.CanSign() {
			checks = append(checks, compare(row, check.APIServer, w.try(ctx, requestWith, outgoing), w.try(ctx, requestWith, k.incoming()))...)
		} else {
			checks = append(checks, notTried(row, "API servers", "the store has no private key for it"))
		}
		checks = append(checks, others(row, outgoing)...)
	}
	return withBoot(checks, booted), nil
}

// withBoot adds what the machines booted with where that convicts, as it may one that is out of reach, or where nothing was tried.
func withBoot(checks []report.Check, booted report.Check) []report.Check {
	if booted.Old == report.Accepted || len(checks) == 0 {
		return append(checks, booted)
	}
	return checks
}

// fromBoot judges the machines by one credential alone, and asks none of them. It can convict but not acquit.
func (w *Witness) fromBoot(ctx context.Context, c credential) (report.Check, error) {
	described := c.describe()
	row := notTried(report.Check{Credential: described.name}, "boot configuration", "no machine booted with the old one; not tried live")
	for _, machine := range w.machines {
		if machine.Stale == "" || !trust.Holds(machine.Role, described.reach) {
			continue
		}
		launch, err := w.set.LaunchOf(ctx, machine.Instance, len(described.settings) > 0)
		if err != nil {
			return row, err
		}
		var reason string
		if judge, can := c.(bootJudge); can {
			reason = judge.stale(w.set.BootOf(machine.Role, launch), phases.Final)
		}
		if reader, can := c.(liveReader); can && reason == "" && reader.cutoff(machine.Role).Excludes(machine.LaunchedAt) {
			reason = reader.cutoff(machine.Role).Reason
		}
		if reason != "" {
			row.Old, row.Detail = report.Accepted, machine.ID+" "+reason
			break
		}
	}
	return row, nil
}

func (w *Witness) proveKubelets(ctx context.Context, row report.Check, outgoing, incoming pki.Key) []report.Check {
	try := func(key pki.Key) []probe.Server {
		request, err := probe.AsAdmin(key)
		if err != nil {
			return probe.NoneAsked(err)
		}
		return w.set.Prober.TryKubelets(ctx, w.kubelets(), request)
	}
	return foldKubelets(compare(row, "kubelet ", try(outgoing), try(incoming)))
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

// compare pairs each server's answers to the outgoing credential and to the incoming.
func compare(row report.Check, kind string, outgoing, incoming []probe.Server) []report.Check {
	var checks []report.Check
	for _, server := range outgoing {
		control := probe.Server{Err: errors.New("it did not answer the control")}
		if i := slices.IndexFunc(incoming, func(other probe.Server) bool { return other.Name == server.Name }); i >= 0 {
			control = incoming[i]
		}
		checks = append(checks, paired(row, kind+server.Name, server, control))
	}
	return checks
}

func paired(row report.Check, verifier string, outgoing, incoming probe.Server) report.Check {
	var ofOutgoing, ofIncoming string
	row.Old, ofOutgoing = outcome(outgoing)
	row.New, ofIncoming = outcome(incoming)
	row.Verifier, row.Detail = verifier, cmp.Or(ofOutgoing, ofIncoming)
	return row
}

func outcome(server probe.Server) (report.Outcome, string) {
	accepted, err := server.Accepted()
	if err != nil {
		return report.Unproven, err.Error()
	}
	return verdict(accepted), ""
}

// listing is the check of a verifier that is a list of keys, which err may have kept from being read.
func listing(row report.Check, verifier string, listed []string, err error, outgoing, incoming string) report.Check {
	if err != nil {
		return notTried(row, verifier, err.Error())
	}
	row.Verifier, row.Old, row.New = verifier, verdict(slices.Contains(listed, outgoing)), verdict(slices.Contains(listed, incoming))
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
