package schedule

import (
	"rotator/internal/permit"
	"rotator/internal/wait"
)

// Outcome is how a look ends once its actions are carried out. Its zero value means that the roll is done.
type Outcome struct {
	wait.State
	// Err stops the roll.
	Err error
	// StandBy, if set, is a disruption that was not permitted. Nothing is in flight, so the roll can wait for it or stop.
	StandBy *permit.Disruption
}

// LookAgain is the wait after a write.
var LookAgain = wait.State{For: "the cloud to show the last change"}

func waitFor(state wait.State) Outcome { return Outcome{State: state} }

// Permit is a disruption, and the answer that it got at this look.
type Permit struct {
	permit.Disruption
	permit.Answer
}

func (p Permit) standBy() Outcome { return Outcome{StandBy: &p.Disruption} }

// Tally is how far a roll has come.
type Tally struct{ Done, Total int }

// count takes in how many machines are left.
func (t *Tally) count(left int) {
	t.Total = max(t.Total, left)
	t.Done = t.Total - left
}
