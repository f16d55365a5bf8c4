package credential

import (
	"context"
	"time"

	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// leafCerts are the machines' own certificates. Each machine gets new ones as it boots, so
// there is nothing to write, and nothing for a rollback to undo.
type leafCerts struct{ *Scope }

var leafCertsKind = kind{
	name: phases.LeafCerts,
	find: func(context.Context, *Scope) []string { return []string{phases.LeafCerts} },
	open: func(s *Scope, _ string) credential { return leafCerts{s} },
}

func (leafCerts) describe() description {
	return description{name: phases.LeafCerts, reach: phases.OnMachines, note: "the machines' own certificates"}
}

func (l leafCerts) cutoff(role kops.Role) Cutoff {
	if l.direction().Back || role == kops.Bastion {
		return Cutoff{}
	}
	return Cutoff{At: l.state().Since, Reason: "has certificates from before the rotation"}
}

// prove reads the certificates of every kubelet and API server.
func (l leafCerts) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	booted, err := w.fromBoot(ctx, l)
	if err != nil || l.direction().Back {
		return []report.Check{booted}, err
	}
	var masters, kubelets []report.Check
	for _, server := range l.Prober.Servers(ctx, w.masters) {
		// Not named as an API server, whose silence would fail the proof: its master's kubelet shows the same boot.
		masters = append(masters, judgeLeaf("master ", server, l.state().Since))
	}
	for _, server := range l.Prober.TryKubelets(ctx, w.kubelets(), probe.Request{}) {
		kubelets = append(kubelets, judgeLeaf("kubelet ", server, l.state().Since))
	}
	return withBoot(append(masters, foldKubelets(kubelets)...), booted), nil
}

func judgeLeaf(kind string, server probe.Server, began time.Time) report.Check {
	row := report.Check{Credential: phases.LeafCerts, Verifier: kind + server.Name, Old: report.Refused, New: report.Accepted}
	if server.Err != nil {
		return notTried(row, row.Verifier, server.Err.Error())
	}
	switch issued := probe.IssuedAt(server.Certificate, time.Now()); {
	case issued.Before(began.Add(-probe.ClockSkew)):
		row.Old, row.New, row.Detail = report.Accepted, report.Unproven, "its certificate is from before the rotation"
	case issued.Before(began.Truncate(time.Second)):
		return notTried(row, row.Verifier, "its certificate is from the minute before the rotation, and clocks may differ by that much")
	}
	return row
}
