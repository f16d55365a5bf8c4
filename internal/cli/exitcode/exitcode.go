// Package exitcode turns the kind of an error into the status of the process. The numbers are a promise to scripts.
package exitcode

import (
	"errors"

	"rotator/internal/fault"
)

var codes = map[fault.Kind]int{
	fault.None: 0, fault.Failed: 1, fault.Usage: 2, fault.Refused: 3, fault.Locked: 4, fault.Paused: 5,
	fault.Interrupted: 130, fault.Terminated: 143,
}

// ChildError is the end of a program whose status rotator passes on as its own.
type ChildError struct {
	Code  int
	Cause error
}

func (e *ChildError) Error() string { return "the command ended: " + e.Cause.Error() }
func (e *ChildError) Unwrap() error { return e.Cause }

// Of returns the status with which a command that returned err exits.
func Of(err error) int {
	if child, ok := errors.AsType[*ChildError](err); ok {
		return child.Code
	}
	return codes[fault.KindOf(err)]
}

// KindOf reads a status that an audit record holds. It is empty for one that rotator never gives.
func KindOf(code int) fault.Kind {
	for kind, known := range codes {
		if known == code {
			return kind
		}
	}
	return ""
}
