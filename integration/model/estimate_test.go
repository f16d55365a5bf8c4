package model

import (
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/rotation"
)

// Boots are far from the three minutes that the estimate assumes at first.
func TestTheEstimateOfAResumeIsWithinAFifth(t *testing.T) {
	s := smallCluster()
	s.groups[0].size, s.masterBoot, s.nodeBoot, s.update = 10, 80*time.Second, 50*time.Second, 20*time.Second
	for _, test := range []struct {
		options      rotation.Options
		terminations int
		until        string
	}{
		{graceful, 4, "promote"}, {graceful, 8, ""}, {graceful, 12, "reissue"}, {graceful, 15, ""}, {graceful, 17, ""},
		{twoRolls, 6, ""}, {twoRolls, 15, ""}, {twoRolls, 20, ""}, {twoRolls, 8, "stage"}, {twoRolls, 24, "distrust"},
	} {
		simulate(t, s, test.options, func(c *cluster) {
			c.onWrite("ec2 Terminate", test.terminations, func() { c.processes[0].interrupt() })
			if err := c.rotate().err; fault.KindOf(err) != fault.Interrupted {
				t.Fatalf("the first run ended with %v", err)
			}
			c.settle()
			c.options.Until = test.until
			estimate := time.Duration(c.preview(c.options).Estimate.Seconds) * time.Second
			r := c.rotate()
			c.wantDone(r)
			if off := (estimate - r.took).Abs(); off > r.took/5 {
				t.Errorf("after %d terminations the estimate was %v, and the rest took %v", test.terminations, estimate, r.took)
			}
			t.Logf("after %d terminations: %v against %v", test.terminations, estimate, r.took)
		})
	}
}

func TestTheEstimateCountsWhatIsLeftOfABoot(t *testing.T) {
	s := smallCluster()
	s.groups[0].size, s.nodeBoot = 4, 200*time.Second
	for _, resumedAfter := range []time.Duration{0, 100 * time.Second, time.Hour} {
		simulate(t, s, graceful, func(c *cluster) {
			c.onWrite("ec2 Detach", 3, func() { c.processes[0].interrupt() })
			if err := c.rotate().err; fault.KindOf(err) != fault.Interrupted {
				t.Fatalf("the first run ended with %v", err)
			}
			time.Sleep(resumedAfter)
			c.options.Until = "reissue"
			estimate := time.Duration(c.preview(c.options).Estimate.Seconds) * time.Second
			r := c.rotate()
			c.wantDone(r)
			if off := (estimate - r.took).Abs(); off > r.took/5 {
				t.Errorf("after %v the estimate was %v, and the rest took %v", resumedAfter, estimate, r.took)
			}
			t.Logf("after %v: %v against %v", resumedAfter, estimate, r.took)
		})
	}
}
