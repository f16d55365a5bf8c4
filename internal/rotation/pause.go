package rotation

import (
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/text"
	"rotator/pkg/phases"
)

// Why a stretch of a rotation is no place to stop.
const (
	nodesCannotJoin = "no node can be sure to join until every master has been replaced"
	tokenIsRevoked  = "pods hold a revoked token until they have been restarted"
	outageLasts     = "an emergency's outage lasts until its pods have been replaced"
)

// unsafeStretch says why the rotation should not stop where it is, or "".
func (r *Run) unsafeStretch() string {
	state := r.state
	switch {
	case state.started(phases.Regenerate) && !state.done(phases.Pods):
		return outageLasts
	case state.Reissuing != "":
		return tokenIsRevoked
	case state.started(phases.Promote) && !state.done(phases.Promote) && !r.mastersPromoted:
		return r.opensStretch(phases.Promote)
	}
	return ""
}

// opensStretch says why the rotation should not stop once a phase has begun, or "".
func (r *Run) opensStretch(phase phases.Name) string {
	switch {
	case phase == phases.Regenerate:
		return outageLasts
	case phase == phases.Promote && slices.ContainsFunc(r.state.keysetNames(), phases.HeldByNodes):
		return nodesCannotJoin
	}
	return ""
}

// holdTimeoutIfUnsafe lets --timeout end the run only at a safe point.
func (r *Run) holdTimeoutIfUnsafe() { r.options.Timeout.Hold(r.unsafeStretch()) }

// enterPhase pauses before a promotion that would not end in time. A run that has done no phase
// yet goes ahead and outlasts its timeout, or one that is too short would never get past it.
func (r *Run) enterPhase(phase phases.Name, isRunsFirst bool) error {
	reason := r.opensStretch(phase)
	if reason == "" {
		return nil
	}
	if needed := r.promotionTakes(); reason == nodesCannotJoin && !isRunsFirst && r.options.Timeout.Left() < needed {
		return fault.Paused.Errorf("paused before %s, which would take about %s and so outlast --timeout", phase, text.Span(needed.Round(time.Second))).
			WithHint("run the same command again to go on")
	}
	r.options.Timeout.Hold(reason)
	return nil
}

// promotionTakes goes by this run's own roll of the masters, if it has made one.
func (r *Run) promotionTakes() time.Duration {
	masters := 0
	for _, group := range r.fleetAtStart.Groups {
		if group.Role.IsMaster() {
			masters += group.Desired
		}
	}
	if r.took.master == 0 {
		return assumedUpdate + time.Duration(masters)*max(r.assumedBoot()+assumedDrain, r.pace().MasterInterval)
	}
	return r.took.update + time.Duration(masters)*r.took.master
}

// durations are how long this run has seen things take.
type durations struct{ update, master time.Duration }
