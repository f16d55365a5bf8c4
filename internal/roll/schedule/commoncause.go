package schedule

import (
	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// commonCause watches for nodes that fail together.
type commonCause struct {
	lasting harm.Lasting
	seen    bool
}

// holds is true while they do, and the outcome stops the roll if that lasts.
func (c *commonCause) holds(p *Picture) (outcome Outcome, holds bool) {
	together := p.Standing.Together
	lasts := c.lasting.Lasts(together, p.Now, p.Pace.Patience)
	if len(together) == 0 {
		return outcome, false
	}
	names := words.Some(words.Map(together, func(problem harm.Problem) string { return problem.ID }))
	if lasts {
		outcome.Err = fault.Refused.Errorf("stopped, because %s: %s", harm.CommonCause(together), names).
			WithHint("%s; then run the same command again, or pass %s", harm.CommonCauseHint, harm.Override)
	}
	// The first sight renews the roll's patience, so that it stops with the error above and not for a wait that began earlier.
	outcome.State = wait.State{For: names + " to recover: " + harm.CommonCause(together), Hint: harm.CommonCauseHint, Advanced: !c.seen}
	c.seen = true
	return outcome, true
}
