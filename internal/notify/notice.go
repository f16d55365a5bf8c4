// Package notify tells a chat or a program that a run has started, waits, has stopped or has finished.
package notify

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/text"
)

// Event is what a notice tells of.
type Event string

// The events.
const (
	Started  Event = "started"
	Waiting  Event = "waiting"
	Stopped  Event = "stopped"
	Finished Event = "finished"
)

// Notice is one event of a run. Its JSON is a promise to programs: fields are only added.
type Notice struct {
	Event      Event     `json:"event"`
	Time       time.Time `json:"time"`
	Cluster    string    `json:"cluster"`
	RotationID string    `json:"rotationId,omitempty"` // empty if the run stopped before there was one
	Rollback   bool      `json:"rollback"`
	Resumed    bool      `json:"resumed,omitzero"` // an earlier run began the rotation
	Phase      string    `json:"phase,omitempty"`  // the first that is not done
	Who        string    `json:"who"`
	Reason     string    `json:"reason,omitempty"`

	WaitingFor string    `json:"waitingFor,omitempty"`
	Until      time.Time `json:"until,omitzero"`
	// Planned means that the operator asked for the wait or the stop.
	Planned bool `json:"planned"`

	Outcome  fault.Kind `json:"outcome,omitempty"`
	ExitCode *int       `json:"exitCode,omitempty"`
	Cause    string     `json:"cause,omitempty"`
	Hint     string     `json:"hint,omitempty"`
}

// Text words a notice for people. Only its own lines start at the margin, so that no name can pose as one.
func (n Notice) Text() string {
	subject := "the rotation"
	if n.Rollback {
		subject = "the rollback"
	}
	headline := fmt.Sprintf("%s: %s %s", cmp.Or(n.Cluster, "rotator"), strings.TrimSpace(subject+" "+n.RotationID), n.happening())
	lines := []string{text.Plain(headline)}
	for _, detail := range [][2]string{{"Cause", n.Cause}, {"Next", n.Hint}, {"Reason", n.Reason}, {"Run by", n.Who}} {
		if label, value := detail[0], detail[1]; value != "" {
			lines = append(lines, label+": "+strings.Join(text.Lines(value), "\n  "))
		}
	}
	return strings.Join(lines, "\n")
}

func (n Notice) happening() string {
	at := ""
	if n.Phase != "" {
		at = " at " + n.Phase
	}
	switch {
	case n.Event == Started && n.Resumed:
		return "goes on" + at
	case n.Event == Started:
		return "has started"
	case n.Event == Finished:
		return "has finished"
	case n.Event == Waiting && !n.Until.IsZero():
		return "waits" + at + " for " + n.WaitingFor + ", until " + n.Until.UTC().Format("2006-01-02 15:04 UTC")
	case n.Event == Waiting:
		return "waits" + at + " for " + n.WaitingFor
	case n.Planned:
		return "has paused" + at + ", as planned"
	case n.Outcome == fault.Refused:
		return "WAS REFUSED" + at
	case n.Outcome == fault.Locked:
		return "is in the hands of another run"
	case n.Outcome == fault.Interrupted || n.Outcome == fault.Terminated:
		return "WAS INTERRUPTED" + at
	}
	return "HAS FAILED" + at
}
