package model

import (
	"bytes"
	"fmt"
	"maps"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

func TestScaleUpInEveryPhaseAndUpdate(t *testing.T) {
	bothStrategies(t, smallCluster(), func(c *cluster) {
		c.goal = c.goal.anyRolls()
		c.watch(func(write call) {
			if write.service == kopsChild && (write.subject == "LaunchTemplate/nodes" || write.subject == "ManagedFile/nodeupconfig-nodes") {
				scaleUp(c.world, 0)
			}
		})
		c.finish(func(i *invocation) { i.onPhase = func(string) { c.with(func() { scaleUp(c.world, 0) }) } })
	})
}

func TestStrayUpdate(t *testing.T) {
	// The third write of kubernetes-ca opens the window in which the store distrusts the old CA.
	for nth := 1; nth <= 5; nth++ {
		t.Run(fmt.Sprint("after write ", nth, " of kubernetes-ca"), func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				c.onWrite("s3 Put pki/private/kubernetes-ca", nth, func() {
					c.rules.meddled = true
					c.updateNow()
				})
				c.finish()
			})
		})
	}
}

func TestStrayPromote(t *testing.T) {
	for _, write := range []string{"ec2 Deregister", "ec2 Detach", "kubernetes Evict"} {
		for _, update := range []bool{false, true} {
			t.Run(fmt.Sprintf("after %s, updated %t", write, update), func(t *testing.T) {
				simulate(t, smallCluster(), graceful, func(c *cluster) {
					c.goal = c.goal.anyRolls()
					c.onWrite(write, 1, func() {
						c.rules.meddled = true
						set := c.keyset(kubernetesCA)
						set.signs = set.all &^ original
						c.writeKeyset(kubernetesCA, set)
						if update {
							c.updateNow()
						}
					})
					c.finish()
				})
			})
		}
	}
}

// addForeignKey is `kops create keypair`.
func (w *world) addForeignKey(name credential) {
	set := w.keyset(name)
	set.all, set.trusts, set.ids = set.all|foreign, set.trusts|foreign, maps.Clone(set.ids)
	set.ids[foreign] = "2"
	w.writeKeyset(name, set)
}

// replaceByHand is `kops rolling-update cluster --force --yes`.
func (w *world) replaceByHand(matches func(*machine) bool) {
	var old []*machine
	w.with(func() {
		for _, g := range w.groups {
			old = append(old, w.membersOf(g, matches)...)
		}
	})
	for _, m := range old {
		w.with(func() { w.terminate(m) })
		w.settle()
	}
}

func TestRotationBegunByHand(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.with(func() {
			c.addForeignKey(kubernetesCA)
			c.addForeignKey(serviceAccount)
		})
		c.wantStop(c.rotate(), fault.Refused, "pending")
		c.with(c.updateNow)
		c.settle()
		c.wantStop(c.rotate(), fault.Refused, "begun by hand")
		c.replaceByHand((*machine).alive)
		c.goal = c.begin(c.options)
		c.finish()
	})
}

func TestKeyAddedDuringTheRotation(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.onWrite("ec2 Terminate", 1, func() { c.addForeignKey(aggregatorCA) })
		c.wantStop(c.rotate(), fault.Refused, "kops distrust keypair apiserver-aggregator-ca 2")
		c.with(func() {
			set := c.keyset(aggregatorCA)
			set.trusts &^= foreign
			c.writeKeyset(aggregatorCA, set)
		})
		c.goal.newKeys++
		c.finish()
	})
}

func TestLeaderStillHasTheOldKey(t *testing.T) {
	for _, name := range []string{"kubernetes-ca", "service-account"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallCluster(), only(name), func(c *cluster) {
				c.with(func() { c.staleLeader = new(c.stored()) })
				c.wantStop(c.rotate(), fault.Failed, "kube-controller-manager")
				if revoked := c.writes("kubernetes ReissueToken"); len(revoked) > 0 {
					t.Fatal("a token was revoked that the leader could only have signed with the old key")
				}
				c.with(func() {
					c.staleLeader = nil
					c.publish()
				})
				c.finish()
			})
		})
	}
}

func TestExpiredCA(t *testing.T) {
	s := smallCluster()
	s.expiringCA = true
	t.Run("before the start", func(t *testing.T) {
		simulate(t, s, graceful, func(c *cluster) {
			time.Sleep(time.Until(shortLivedUntil) + time.Hour)
			c.wantStop(c.rotate(), fault.Refused, "expired", "--strategy emergency")
			c.options.Strategy = phases.Emergency
			c.goal = c.begin(c.options)
			c.finish()
		})
	})
	t.Run("midway", func(t *testing.T) {
		simulate(t, s, graceful, func(c *cluster) {
			c.rotateUntil(phases.Stage)
			time.Sleep(time.Until(shortLivedUntil) + time.Hour)
			c.wantStop(c.rotate(), fault.Refused, "expired", "--escalate")
			c.wantStop(c.runWith(rotation.Options{Rollback: true}), fault.Refused, "expired")
			c.options.Escalate, c.goal = true, c.goal.anyRolls()
			c.with(func() { c.rules.graceful, c.goal.emergency, c.goal.newKeys = false, true, 2 })
			c.finish()
		})
	})
}

func TestDamagedOrNewerCheckpoint(t *testing.T) {
	for cause, damage := range map[string]func([]byte) []byte{
		"is damaged":       func(data []byte) []byte { return data[:len(data)/2] },
		"format version 2": func(data []byte) []byte { return bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1) },
		"other.k8s.local": func(data []byte) []byte {
			return bytes.Replace(data, []byte(clusterName), []byte("other.k8s.local"), 1)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				c.rotateUntil(phases.Stage)
				var intact []byte
				c.with(func() {
					intact = c.objects[checkpointURL].data
					c.put(checkpointURL, damage(intact))
				})
				c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, cause) })
				c.with(func() { c.put(checkpointURL, intact) })
				c.finish()
			})
		})
	}
}
