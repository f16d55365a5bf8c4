package audit

import (
	"rotator/internal/checkpoint"
	"rotator/internal/report"
)

// Stored is a proof as the checkpoint keeps it.
func Stored(proof []report.Check) (stored []checkpoint.Check) {
	for _, row := range proof {
		stored = append(stored, checkpoint.Check{
			Credential: row.Credential, OldKey: row.OldKey, Verifier: row.Verifier, Old: string(row.Old), New: string(row.New), Detail: row.Detail,
		})
	}
	return stored
}

func reported(stored []checkpoint.Check) (proof []report.Check) {
	for _, row := range stored {
		proof = append(proof, report.Check{
			Credential: row.Credential, OldKey: row.OldKey, Verifier: row.Verifier, Old: report.Outcome(row.Old), New: report.Outcome(row.New), Detail: row.Detail,
		})
	}
	return proof
}
