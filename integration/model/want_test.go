package model

import (
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
)

func (c *cluster) wantNoViolation() {
	c.t.Helper()
	var violations []string
	c.with(func() { violations = c.violations })
	if len(violations) > 0 {
		c.t.Fatalf("violations:\n%s", strings.Join(violations, "\n"))
	}
}

func (c *cluster) wantDone(r result) {
	c.t.Helper()
	if r.err != nil {
		c.t.Fatalf("the run stopped: %v\nhint: %s", r.err, fault.HintOf(r.err))
	}
}

// wantStop checks that a run stopped in bounded time, named the cause and said what to do.
func (c *cluster) wantStop(r result, code fault.Kind, cause ...string) {
	c.t.Helper()
	if fault.KindOf(r.err) != code || fault.HintOf(r.err) == "" || r.took > time.Hour {
		c.t.Fatalf("after %v the run ended as %s, want %s with a hint: %v", r.took, fault.KindOf(r.err), code, r.err)
	}
	for _, words := range cause {
		if !strings.Contains(r.err.Error()+" "+fault.HintOf(r.err), words) {
			c.t.Fatalf("the error does not mention %q: %v\nhint: %s", words, r.err, fault.HintOf(r.err))
		}
	}
	c.wantNoViolation()
}

func (c *cluster) wantSaid(r result, words string) {
	c.t.Helper()
	if !strings.Contains(r.said(), words) {
		c.t.Fatalf("the output does not mention %q:\n%s", words, r.said())
	}
}

func (c *cluster) wantFinished(r result) {
	c.t.Helper()
	c.wantDone(r)
	if want := c.goal.state(); r.status.State != want {
		c.t.Fatalf("the rotation is %s, want %s", r.status.State, want)
	}
	c.settle()
	c.with(func() { c.judgeOutcome(c.goal) })
	c.wantNoViolation()
}

func (g goal) state() report.State {
	if g.rolledBack {
		return report.RolledBack
	}
	return report.Finished
}

func (c *cluster) wantNoWrite(during func()) {
	c.t.Helper()
	before := len(c.writes(""))
	during()
	if made := c.writes("")[before:]; len(made) > 0 {
		c.t.Fatalf("it made the write %q", made[0].call)
	}
}

func (c *cluster) wantSigner(name credential, want keys) {
	c.t.Helper()
	if signs := c.storedKeyset(name).signs; signs != want {
		c.t.Fatalf("%v signs with %v, want %v", name, signs, want)
	}
}

func (c *cluster) wantOldStillTrusted(name credential) {
	c.t.Helper()
	if !c.storedKeyset(name).trusts.has(original) {
		c.t.Fatalf("the old %v was distrusted", name)
	}
}

func (c *cluster) storedKeyset(name credential) (set keyset) {
	c.with(func() { set = c.keyset(name) })
	return set
}
