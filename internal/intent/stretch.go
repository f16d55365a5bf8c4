package intent

import (
	"rotator/pkg/phases"
)

// Why a stretch of a rotation is no place to stop.
const (
	NodesCannotJoin = "no node can be sure to join until every master has been replaced"
	TokenIsRevoked  = "pods hold a revoked token until they have been restarted"
	OutageLasts     = "an emergency's outage lasts until its pods have been replaced"
)

// UnsafeStretch says why the rotation should not stop where it is, or "".
// mastersPromoted means that this run has seen every master sign with the incoming keys.
func (c *Course) UnsafeStretch(mastersPromoted bool) string {
	switch state := c.State(); {
	case state.Phases.Started(phases.Regenerate) && !state.Phases.Done(phases.Pods):
		return OutageLasts
	case state.Reissuing != "":
		return TokenIsRevoked
	case state.Phases.Started(phases.Promote) && !state.Phases.Done(phases.Promote) && !mastersPromoted:
		return c.OpensStretch(phases.Promote)
	}
	return ""
}

// OpensStretch says why the rotation should not stop once a phase has begun, or "".
func (c *Course) OpensStretch(phase phases.Name) string {
	switch {
	case phase == phases.Regenerate:
		return OutageLasts
	case phase == phases.Promote && c.Reach().Any(phases.OnNodes):
		return NodesCannotJoin
	}
	return ""
}
