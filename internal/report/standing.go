package report

import (
	"time"

	"rotator/internal/fault"
)

// Condition is a rotation's State, with the reason why it runs slowly or stands still.
type Condition string

// The conditions.
const (
	IsAbsent      Condition = "none"
	IsRunning     Condition = "running"
	IsWaiting     Condition = "waiting" // on purpose, as for a window
	IsPaused      Condition = "paused"  // as planned: by --until, --phase, --timeout, or for a step of the operator's
	IsInterrupted Condition = "interrupted"
	IsRefused     Condition = "refused"
	IsFailed      Condition = "failed"
	IsKilled      Condition = "killed" // its last run vanished, or lost the lease
	IsFinished    Condition = "finished"
	IsRolledBack  Condition = "rolled-back"
)

// Conditions lists them all.
var Conditions = []Condition{IsAbsent, IsRunning, IsWaiting, IsPaused, IsInterrupted, IsRefused, IsFailed, IsKilled, IsFinished, IsRolledBack}

// Live reports whether a run is at work.
func (c Condition) Live() bool { return c == IsRunning || c == IsWaiting }

// Unfinished reports whether a rotation has begun and has yet to end.
func (c Condition) Unfinished() bool { return c != IsAbsent && c != IsFinished && c != IsRolledBack }

// Unplanned reports whether a rotation stands still although nobody planned that.
func (c Condition) Unplanned() bool { return c.Unfinished() && !c.Live() && c != IsPaused }

// StoppedBy is the condition in which a run leaves an unfinished rotation. A run that never ended has no outcome.
func StoppedBy(outcome fault.Kind) Condition {
	switch outcome {
	case "":
		return IsKilled
	case fault.None, fault.Paused:
		return IsPaused
	case fault.Interrupted, fault.Terminated:
		return IsInterrupted
	case fault.Refused:
		return IsRefused
	}
	return IsFailed
}

// Standing is a rotation in brief. It holds no name from the cluster, and no message.
type Standing struct {
	Condition  Condition `json:"condition"`
	RotationID string    `json:"rotationId,omitempty"`
	Rollback   bool      `json:"rollback,omitzero"`
	Phase      string    `json:"phase,omitempty"` // the first that is not done
	StartedAt  time.Time `json:"startedAt,omitzero"`
	AdvancedAt time.Time `json:"advancedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// Standing sums a status up.
func (d Status) Standing() Standing {
	return Standing{
		Condition: d.Condition, RotationID: d.RotationID, Rollback: d.Rollback, Phase: d.NextPhase,
		StartedAt: d.StartedAt, AdvancedAt: d.AdvancedAt, FinishedAt: d.FinishedAt,
	}
}

// String words a standing, as in "paused at promote".
func (s Standing) String() string {
	return joined(" ", when(s.Rollback && s.Condition.Unfinished(), "rollback"), string(s.Condition), when(s.Phase != "", "at "+s.Phase))
}
