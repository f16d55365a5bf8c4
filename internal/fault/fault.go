// Package fault gives an error its kind and the operator's next step.
package fault

import (
	"errors"
	"fmt"
)

// Kind says why a command ended.
type Kind string

// The kinds.
const (
	None        Kind = "done"
	Failed      Kind = "failed" // running the same command again resumes
	Usage       Kind = "usage"
	Refused     Kind = "refused" // a preflight check, gate or verification said no
	Locked      Kind = "locked"  // another run holds the lease
	Paused      Kind = "paused"  // stopped cleanly, for a timeout or an action of the operator's
	Interrupted Kind = "interrupted"
	Terminated  Kind = "terminated"
)

// Error is a cause with a kind and, usually, a hint. Trying again does not help against one.
type Error struct {
	Kind  Kind
	Cause error
	Hint  string
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Errorf formats an error of this kind.
func (k Kind) Errorf(format string, args ...any) *Error {
	return &Error{Kind: k, Cause: fmt.Errorf(format, args...)}
}

// WithHint adds what the operator should do next.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// KindOf returns the kind that err carries, or Failed when it has none.
func KindOf(err error) Kind {
	if err == nil {
		return None
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Kind
	}
	return Failed
}

// HintOf returns the hint that err carries, if any.
func HintOf(err error) string {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Hint
	}
	return ""
}
