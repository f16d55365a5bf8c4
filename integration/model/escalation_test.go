package model

import (
	"slices"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/words"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// expectEmergency sets the goal to an emergency of what these options name, from where the cluster began.
func (c *cluster) expectEmergency(options rotation.Options, newKeys int) {
	c.with(func() {
		before := c.goal.before
		options.Strategy = phases.Emergency
		c.goal = c.goalOf(options).anyRolls()
		c.goal.before, c.goal.newKeys, c.rules.graceful = before, newKeys, false
	})
}

// failMastersThat keeps the API server of each master that boots like this from ever answering.
func (c *cluster) failMastersThat(fails func(credentials) bool) {
	var look func(*world, int)
	look = func(w *world, _ int) {
		for _, m := range w.machines {
			m.hung = m.hung || m.role.IsMaster() && !m.booted() && fails(m.credentials)
		}
		w.after(time.Second, look, 0)
	}
	c.with(func() { look(c.world, 0) })
}

func signsWith(name credential, key keys) func(credentials) bool {
	return func(held credentials) bool { return held[name].signs == key }
}

func namesOf(credentials []report.Credential) []string {
	return words.Map(credentials, func(credential report.Credential) string { return credential.Name })
}

func TestWhatAnEscalationCovers(t *testing.T) {
	for name, test := range map[string]struct{ typed, covers rotation.Options }{
		"all by default":               {graceful, graceful},
		"the half rotated and more":    {only("kubernetes-ca"), only("kubernetes-ca", "service-account")},
		"all but the excepted":         {rotation.Options{Except: []string{"encryption-key"}}, rotation.Options{Except: []string{"encryption-key"}}},
		"the half rotated in any case": {rotation.Options{Except: []string{"service-account", "tokens"}}, rotation.Options{Except: []string{"tokens"}}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
				c.rotateUntil(phases.Stage)
				c.expectEmergency(test.covers, 2)
				c.options, c.options.Escalate = test.typed, true
				if r := c.finish(); len(test.typed.Only)+len(test.typed.Except) == 2 {
					c.wantSaid(r, "whatever --only and --except say: service-account")
				}
				c.wantNoWrite(func() { c.wantDone(c.rotate()) })
			})
		})
	}
}

func TestANarrowEmergencyIsNotTakenForAWholeOne(t *testing.T) {
	narrow, whole := rotation.Options{Escalate: true, Only: []string{"service-account"}}, rotation.Options{Escalate: true}
	t.Run("midway", func(t *testing.T) {
		simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
			c.rotateUntil(phases.Stage)
			c.expectEmergency(graceful, 3)
			c.options = narrow
			c.rotateUntil(phases.Masters)
			c.wantFinished(c.runWith(whole))
		})
	})
	t.Run("finished", func(t *testing.T) {
		simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
			c.rotateUntil(phases.Stage)
			c.expectEmergency(narrow, 2)
			c.wantFinished(c.runWith(narrow))
			c.wantNoWrite(func() { c.wantStop(c.runWith(whole), fault.Refused, "has finished", "--strategy emergency") })
		})
	})
}

func TestAnEmergencyInMidRotationPointsToEscalate(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		wantPointer := func() {
			for _, id := range []string{"", rotationID, "leak"} {
				c.wantNoWrite(func() {
					c.wantStop(c.runWith(rotation.Options{ID: id, Strategy: phases.Emergency}), fault.Refused, "--escalate")
				})
			}
		}
		c.rotateUntil(phases.Promote)
		wantPointer()
		c.wantDone(c.runWith(rotation.Options{Rollback: true, Until: "stage"}))
		wantPointer()
		c.wantNoWrite(func() {
			c.wantStop(c.runWith(rotation.Options{ID: "leak", Escalate: true}), fault.Refused, "--id "+rotationID)
		})
	})
}

func TestAnEmergencyWhoseKeysDoNotWorkStartsOver(t *testing.T) {
	const first, second, third = original << 1, original << 2, original << 3
	for _, masters := range []int{1, 3} {
		s := smallCluster()
		s.masters = masters
		simulate(t, s, emergency, func(c *cluster) {
			c.failMastersThat(signsWith(etcdPeersCA, first))
			c.failMastersThat(signsWith(etcdPeersCA, second))
			c.wantStop(c.rotate(), fault.Failed, "`rotator rotate --escalate` starts over")
			c.wantStop(c.runWith(rotation.Options{Rollback: true}), fault.Refused, "--escalate")

			// The same command again is a retry, and makes no third key.
			for range 2 {
				c.wantStop(c.runWith(rotation.Options{Escalate: true}), fault.Failed, "--escalate --id NEW-NAME")
				c.wantSigner(etcdPeersCA, second)
			}
			c.expectEmergency(emergency, 3)
			c.options = rotation.Options{Escalate: true, ID: "again"}
			c.rotateUntil(phases.Masters)
			status := c.finish().status
			c.wantSigner(etcdPeersCA, third)
			if plans := status.Plans; len(plans) != 2 || plans[1].RotationID != rotationID || plans[0].Archive == plans[1].Archive || status.RotationID != "again" {
				t.Errorf("%s has the earlier plans %+v", status.RotationID, plans)
			}
			c.wantNoWrite(func() {
				c.wantDone(c.rotate())
				c.wantStop(c.runWith(rotation.Options{Escalate: true, ID: rotationID}), fault.Refused, "no such rotation")
				c.wantStop(c.runWith(rotation.Options{ID: rotationID}), fault.Refused, "begun again")
			})
		})
	}
}

func TestAnEscalationStartsOverWithoutAKeypairThatDoesNotWork(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Stage)
		c.expectEmergency(emergency, 3)
		c.failMastersThat(signsWith(kubernetesCA, operators))
		own := map[string]pki.Key{"kubernetes-ca": keyOf(kubernetesCA, operators).Key}
		for range 2 {
			c.wantStop(c.runWith(rotation.Options{Escalate: true, OwnKeys: own}), fault.Failed, "gave up")
		}
		r := c.runWith(rotation.Options{Escalate: true})
		c.wantFinished(r)
		if got := words.Map(r.status.Plans, func(plan report.EarlierPlan) string { return plan.Strategy }); !slices.Equal(got, []string{"graceful", "emergency"}) {
			t.Errorf("the earlier plans are %v", got)
		}
		if got := namesOf(r.status.Credentials); !slices.Contains(got, "tokens") {
			t.Errorf("it was of %v", got)
		}
	})
}
