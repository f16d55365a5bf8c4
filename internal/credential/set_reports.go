package credential

import (
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Reports describes each rotated credential.
func (s *Set) Reports() (reports []report.Credential) {
	for _, each := range rotated[credential](s) {
		described := report.Credential{Name: each.describe().name, Note: each.describe().note}
		if keys, has := each.(interface{ keyReports() []report.Key }); has {
			described.Keys = keys.keyReports()
		}
		if kept, has := each.(interface{ archiveNote() string }); has {
			described.Note = kept.archiveNote()
		}
		reports = append(reports, described)
	}
	return reports
}

// Outages says what the selected phases will break.
func (s *Set) Outages() (outages []string) {
	if len(s.Course.Selected()) == 0 {
		return nil
	}
	for _, each := range rotated[announcer](s) {
		outages = append(outages, each.outages()...)
	}
	return outages
}

// Revived lists what the rotation had revoked, and a rollback makes valid again.
func (s *Set) Revived() (subjects []report.Subject) {
	direction := s.direction()
	if !direction.Back {
		return nil
	}
	for _, each := range rotated[credential](s) {
		if described := each.describe(); described.revives != "" && direction.Forward.Started(phases.Distrust) {
			subjects = append(subjects, report.Subject{Name: described.name, Reason: described.revives})
		}
	}
	// Such a token has no time in it, and an RSA signature no randomness.
	for _, secret := range s.state().Audit.Tokens {
		subjects = append(subjects, report.Subject{Name: "the Secret " + secret, Reason: "its first token, byte for byte"})
	}
	return subjects
}
