// Package permit is the question that rotator asks before it disrupts anything: may this begin now?
// Maintenance windows and `rotator pause` answer it.
package permit

import (
	"context"
	"errors"
	"time"

	"rotator/internal/fault"
	"rotator/internal/wait"
)

// askEvery is how soon a run that stands by notices that it may go on, or must stop.
const askEvery = time.Second

// Kind is what a disruption does.
type Kind string

// The kinds, worded to follow "waiting to".
const (
	ReplaceMaster    Kind = "replace a master"
	ReplaceNode      Kind = "replace a node"
	DrainNode        Kind = "drain a node" // whose replacement is there already
	ReplaceBastion   Kind = "replace a bastion"
	ReplaceNodeClaim Kind = "have Karpenter replace a node"
	EvictPod         Kind = "evict a pod"
	ReissueToken     Kind = "reissue a token Secret"
)

// Disruption is something that is about to begin.
type Disruption struct {
	Kind Kind
	// Takes is how long it should be until what it takes away is back.
	Takes time.Duration
	// SoaksUntil, if set, is the earliest that it may begin.
	SoaksUntil time.Time
}

// Answer says whether a disruption may begin. Its zero value says go.
type Answer struct {
	// NotNow is what the run has to wait for, such as "the window that opens at 01:00".
	NotNow string
	// Until is when that wait ends.
	Until time.Time
	// Stop ends the run, as fault.Paused unless it has a kind of its own.
	Stop error
}

// Go reports whether the disruption may begin.
func (a Answer) Go() bool { return a.NotNow == "" && a.Stop == nil }

// Func answers. It is asked many times a second, so it must not block, and it is also asked
// about disruptions that then do not begin. A nil one always says go.
type Func func(Disruption) Answer

// Ask puts the question.
func (f Func) Ask(disruption Disruption) Answer {
	if f == nil {
		return Answer{}
	}
	answer := f(disruption)
	if _, hasKind := errors.AsType[*fault.Error](answer.Stop); answer.Stop != nil && !hasKind {
		answer.Stop = &fault.Error{Kind: fault.Paused, Cause: answer.Stop} // a wait.Loop would otherwise try again
	}
	return answer
}

// State is a refusal as a wait.Loop takes it. Such a wait never uses up the loop's patience.
func (a Answer) State() (wait.State, error) {
	return wait.State{For: a.NotNow, Until: a.Until, Advanced: true}, a.Stop
}

// Await returns once the disruption may begin, or with the reason to stop. Meanwhile rest, if set, hears what it waits for, and "" at the end.
func (f Func) Await(ctx context.Context, disruption Disruption, rest wait.Rest) error {
	if answer := f.Ask(disruption); answer.NotNow == "" {
		return answer.Stop
	}
	if rest != nil {
		defer rest("", time.Time{})
	}
	return wait.Loop{Every: askEvery, Rest: rest}.Until(ctx, func(context.Context) (wait.State, error) {
		return f.Ask(disruption).State()
	})
}
