package credential

import (
	"context"

	"rotator/internal/kops"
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

func (l leafCerts) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	booted, err := w.fromBoot(ctx, l)
	return []report.Check{booted}, err
}
