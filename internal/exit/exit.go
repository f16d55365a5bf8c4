// Package exit gives an error its exit code and the operator's next step.
package exit

import (
	"errors"
	"fmt"
)

// Code is a process exit status. The values are a promise to scripts.
type Code int

// The exit codes.
const (
	Done        Code = 0
	Failed      Code = 1 // running the same command again resumes
	Usage       Code = 2
	Refused     Code = 3 // a preflight check, gate or verification said no
	Locked      Code = 4 // another run holds the lease
	Paused      Code = 5 // stopped cleanly, for a timeout or an action of the operator's
	Interrupted Code = 130
	Terminated  Code = 143
)

// Error is a cause with an exit code and, usually, a hint.
type Error struct {
	Code  Code
	Cause error
	Hint  string
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Errorf formats an error that ends the process with this code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Cause: fmt.Errorf(format, args...)}
}

// WithHint adds what the operator should do next.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// CodeOf returns the code that err carries, or Failed when it has none.
func CodeOf(err error) Code {
	if err == nil {
		return Done
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return Failed
}

// HintOf returns the hint that err carries, if any.
func HintOf(err error) string {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Hint
	}
	return ""
}
