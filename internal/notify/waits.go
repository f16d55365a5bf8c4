package notify

import (
	"time"

	"rotator/internal/progress"
)

// longWait is more than a machine takes to boot, and less than --wait-timeout gives, so that there is time to help.
const longWait = 10 * time.Minute

// Waits picks the waits that are worth a notice: each that the operator asked for, and any other once it is long.
type Waits struct {
	restSince, advancedAt time.Time // of the last that were told
	restUntil             time.Time
}

// News reports whether the run waits for something that has not been told.
func (w *Waits) News(now progress.Activity) bool {
	switch {
	case now.WaitingFor == "":
		return false
	case now.OnPurpose:
		// An end that was worked out from the present time may differ a little at each look.
		if now.WaitingSince.Equal(w.restSince) && now.Until.Sub(w.restUntil).Abs() < time.Minute {
			return false
		}
		w.restSince, w.restUntil = now.WaitingSince, now.Until
	case time.Since(now.AdvancedAt) < longWait || now.AdvancedAt.Equal(w.advancedAt):
		return false
	default:
		w.advancedAt = now.AdvancedAt
	}
	return true
}
