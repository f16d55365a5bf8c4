package inspect

import (
	"context"

	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Lifetimes says how old each credential is, and when it expires. It reads the store and the cloud, and not the API.
func Lifetimes(ctx context.Context, cluster *kops.Cluster, machines observe.Lister) ([]report.Lifetime, error) {
	inspection, err := read(ctx, cluster, machines, nil)
	return LifetimesIn(inspection), err
}

// LifetimesIn picks what counts: every key that is still trusted and can be rotated, and what machines hold.
func LifetimesIn(inspection report.Inspection) []report.Lifetime {
	var lifetimes []report.Lifetime
	for _, credential := range inspection.Credentials {
		if !credential.Rotatable || credential.State == report.KeyDistrusted {
			continue
		}
		name := credential.Name // the signing key stands for its keyset
		if credential.State == report.KeyTrusted {
			name += " key " + credential.KeyID
		}
		lifetimes = append(lifetimes, report.Lifetime{
			Credential: credential.Name, Name: name, CreatedAt: credential.CreatedAt, ExpiresAt: credential.ExpiresAt, Estimated: credential.Estimated,
		})
	}
	for _, server := range inspection.Servers {
		if !server.ExpiresAt.IsZero() { // its age is its machine's, which leaf-certs has
			lifetimes = append(lifetimes, report.Lifetime{Credential: phases.LeafCerts, Name: "API server " + server.Name, ExpiresAt: server.ExpiresAt})
		}
	}
	return lifetimes
}
