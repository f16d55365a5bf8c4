package handout

import (
	"time"

	"rotator/internal/report"
	"rotator/pkg/pki"
)

// Standing says whether a recorded credential still works, and which phase will end its kubeconfig.
// The keyset is the one that signed it.
func Standing(record Record, keyset pki.Keyset, rotation Rotation, now time.Time) report.Kubeconfig {
	described := report.Kubeconfig{
		User: record.User, Groups: record.Groups, IssuedBy: record.IssuedBy, IssuedAt: record.IssuedAt, ExpiresAt: record.ExpiresAt,
		Credential: record.Keyset, KeyID: record.KeyID, CredentialID: record.CredentialID, State: report.Valid,
	}
	key, known := keyset.Key(record.KeyID)
	// The store distrusts a key before the last master does, so only the end of the phase counts.
	revoked := known && !key.Trusted()
	if rotation.Drops(record.Keyset, record.KeyID) && !rotation.Passed(rotation.Cutoff()) {
		revoked = false
	}
	switch broken, breaks := rotation.Breaks(record); {
	case !now.Before(record.ExpiresAt):
		described.State = report.Expired
	case revoked:
		described.State = report.Revoked
	case breaks && !rotation.Passed(rotation.Cutoff()):
		described.BreaksAt = string(broken.Phase)
	}
	return described
}
