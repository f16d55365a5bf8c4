package model

import (
	"testing"

	"rotator/internal/fault"
	"rotator/pkg/phases"
)

func TestAnUpdateThatIsCutShortClosesTheWindowAndIsRepeated(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Promote)
		ended := 0
		c.onWrite("kops Update", 1, func() {
			c.processes[0].refuse = func(made call) error {
				if made.service != kopsChild {
					return nil
				}
				ended++
				return fault.Failed.Errorf("it was ended by --wait-timeout").WithHint("raise it")
			}
		})
		c.wantStop(c.rotate(), fault.Failed, "--wait-timeout")
		if ended != 1 {
			t.Errorf("the update was tried %d times", ended)
		}
		c.wantOldStillTrusted(kubernetesCA)
		c.finish()
	})
}
