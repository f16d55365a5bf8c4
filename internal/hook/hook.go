// Package hook tells the operator's command of each moment at which credentials may need handing out, at least once.
package hook

import (
	"context"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/trust"
	"rotator/pkg/phases"
)

// Event is one such moment.
type Event struct {
	Kind         EventKind
	RotationID   string
	Phase        phases.Name
	Rollback     bool
	TokenSecrets []string // as namespace/name
}

// EventKind says what happened.
type EventKind string

// The events.
const (
	PhaseFinished  EventKind = "phase-finished"
	TokensReissued EventKind = "tokens-reissued"
)

// Announcer delivers what the checkpoint says that the hook has yet to hear of.
type Announcer struct {
	// Hook may be nil. What is owed then stays owed.
	Hook     func(context.Context, Event) error
	State    func() *checkpoint.State
	Record   func(context.Context, func(*checkpoint.State)) error
	Progress interface{ Waiting(reason string) }
}

// Listens reports whether there is a hook, to which events are then owed.
func (a Announcer) Listens() bool { return a.Hook != nil }

// Phase announces the phase that has finished, if that is owed.
func (a Announcer) Phase(ctx context.Context) error {
	finished := a.State().UnannouncedPhase
	if finished == "" {
		return nil
	}
	return a.call(ctx, Event{Kind: PhaseFinished, Phase: finished}, func(state *checkpoint.State) { state.UnannouncedPhase = "" })
}

// Tokens announces the token Secrets that were reissued, if that is owed.
func (a Announcer) Tokens(ctx context.Context) error {
	state := a.State()
	if len(state.UnannouncedTokens) == 0 {
		return nil
	}
	event := Event{Kind: TokensReissued, Phase: state.Phases.Next(), TokenSecrets: state.UnannouncedTokens}
	return a.call(ctx, event, func(state *checkpoint.State) { state.UnannouncedTokens = nil })
}

func (a Announcer) call(ctx context.Context, event Event, heard func(*checkpoint.State)) error {
	if !a.Listens() {
		return nil
	}
	event.RotationID, event.Rollback = a.State().ID, trust.DirectionOf(a.State()).Back
	a.Progress.Waiting("the hook")
	defer a.Progress.Waiting("")
	if err := a.Hook(ctx, event); err != nil {
		return fault.Failed.Errorf("after %s: %w", event.Phase, err).WithHint("mend the hook, then run the same command again, which calls it again")
	}
	return a.Record(ctx, heard)
}
