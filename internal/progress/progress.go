// Package progress tells the operator what a running rotation is doing.
package progress

import "time"

// Reporter receives a run's progress. It is safe for concurrent use.
type Reporter interface {
	// Begin names all phases, how many are done already, and the time that this run should take.
	// A later call renews the estimate.
	Begin(phases []string, done int, estimate time.Duration)
	// Phase starts a phase, which ends the one before it.
	Phase(name string)
	// Step starts a step of the present phase.
	Step(text string)
	// Count says how far the step has come with its masters, nodes or pods. It may repeat itself.
	Count(noun string, done, total int)
	// Waiting says what holds the step up, or "" for nothing. It may repeat itself.
	Waiting(reason string)
	// Info records something that was done.
	Info(message string)
	// Warn records something that the operator should know.
	Warn(message string)
}
