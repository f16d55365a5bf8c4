package model

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

func withEtcd() shape {
	s := smallCluster()
	s.etcdMembers, s.eventsEtcd = true, true
	return s
}

// outcomes counts the rows of a credential by what they say, as in "refused accepted".
func outcomes(checks []report.Check, credential string) map[string]int {
	counts := map[string]int{}
	for _, check := range checks {
		if check.Credential == credential {
			counts[string(check.Old+" "+check.New)]++
		}
	}
	return counts
}

func (c *cluster) wantOutcomes(checks []report.Check, credential string, want map[string]int) {
	c.t.Helper()
	if got := outcomes(checks, credential); !maps.Equal(got, want) {
		c.t.Errorf("%s: %v, want %v", credential, got, want)
	}
}

func (c *cluster) wantLeafKeysListed(status report.Status, want bool) {
	c.t.Helper()
	if slices.ContainsFunc(status.NotRotated, func(left report.Subject) bool { return left.Name == "etcd's leaf keys" }) != want {
		c.t.Errorf("not rotated: %v", status.NotRotated)
	}
}

func refusing(verb string, err error) func(*invocation) {
	return func(i *invocation) {
		i.refuse = func(made call) error {
			if made.verb == verb {
				return err
			}
			return nil
		}
	}
}

func TestNothingStaysUnproven(t *testing.T) {
	s := withEtcd()
	s.encryption = false // and so an emergency has one roll in which to take etcd's keys
	s.awsClock = 2 * time.Minute
	for _, s := range []shape{s, withEtcd()} {
		bothStrategies(t, s, func(c *cluster) {
			status := c.finish().status
			for _, check := range status.Proof {
				if check.Old != report.Refused || check.New != report.Accepted {
					c.t.Errorf("%+v", check)
				}
			}
			for credential, rows := range map[string]int{
				"etcd-clients-ca": 6, "etcd-manager-ca-events": 3, "etcd-peers-ca-main": 3, "etcd-leaf-keys": 12, "leaf-certs": 3 + 7, "encryption-key": one(s.encryption),
			} {
				if got := outcomes(status.Proof, credential)["refused accepted"]; got != rows {
					c.t.Errorf("%s has %d rows, want %d", credential, got, rows)
				}
			}
			c.wantLeafKeysListed(status, false)
		})
	}
}

func TestEtcdOutOfReachStopsNothing(t *testing.T) {
	s := withEtcd()
	s.balancerOnly = true
	bothStrategies(t, s, func(c *cluster) {
		status := c.finish().status
		c.wantOutcomes(status.Proof, "etcd-manager-ca-main", map[string]int{"unproven unproven": 3})
		c.wantOutcomes(status.Proof, "encryption-key", map[string]int{"unproven unproven": 1})
		c.wantLeafKeysListed(status, true)
	})
}

func TestEtcdKeysThatCannotBeTakenAreReported(t *testing.T) {
	forbidden := errors.New("a policy forbids hostPath")
	bothStrategies(t, withEtcd(), func(c *cluster) {
		r := c.finish(refusing("TakeEtcdKeys", forbidden))
		c.wantSaid(r, "a policy forbids hostPath")
		c.wantOutcomes(r.status.Proof, "etcd-leaf-keys", map[string]int{"unproven unproven": 12})
		c.wantLeafKeysListed(r.status, true)
	})
	simulate(t, withEtcd(), graceful, func(c *cluster) {
		c.wantSaid(c.finish(refusing("CanTakeEtcdKeys", forbidden)), "etcd's leaf keys cannot be replaced on 3 masters")
	})
	s := spotless()
	s.etcdMembers = true
	simulate(t, s, rotation.Options{Strict: true}, func(c *cluster) {
		c.finish(refusing("CanTakeEtcdKeys", forbidden))
	})
}

func TestEtcdKeysStayUnlessAnEtcdCAIsRotated(t *testing.T) {
	simulate(t, withEtcd(), only("service-account"), func(c *cluster) {
		c.watch(func(write call) {
			if write.verb == "TakeEtcdKeys" {
				t.Error(write)
			}
		})
		c.wantLeafKeysListed(c.finish().status, true)
	})
}

func TestARunKilledAfterTakingEtcdsKeysStillProvesThemReplaced(t *testing.T) {
	s := withEtcd()
	s.encryption = false
	bothStrategies(t, s, func(c *cluster) {
		c.onWrite("kubernetes TakeEtcdKeys", 3, func() { c.processes[0].kill() })
		c.rotate()
		time.Sleep(10 * time.Minute) // the masters put their keys back
		c.wantOutcomes(c.finish().status.Proof, "etcd-leaf-keys", map[string]int{"refused accepted": 12})
	})
}

// lying has one master's etcd-manager hold other keys than the master booted with, which no other check sees.
type lying struct {
	probe.Transport
	world  *world
	change func(*holding)
}

func (l lying) Do(ctx context.Context, request probe.Request) (response probe.Response, err error) {
	if request.Port != 3996 {
		return l.Transport.Do(ctx, request)
	}
	l.world.with(func() {
		m := *l.world.machineNamed(request.Address)
		if m.group == 0 {
			l.change(&m.credentials[etcdManagerCA])
		}
		response, err = l.world.shakeHands(&m, request)
	})
	return response, err
}

func TestAManagerWithTheWrongCAStopsTheRotation(t *testing.T) {
	for said, test := range map[string]struct {
		change func(*holding)
		before phases.Name
	}{
		"refuses the incoming etcd-manager-ca-main":                     {func(h *holding) { *h = holding{signs: foreign, trusts: foreign} }, phases.Promote},
		"presents a certificate from the outgoing etcd-manager-ca-main": {func(h *holding) { h.signs = original }, phases.Reissue},
		"an old credential still works":                                 {func(h *holding) { h.trusts |= original }, phases.Verify},
	} {
		simulate(t, withEtcd(), graceful, func(c *cluster) {
			r := c.rotate(func(i *invocation) { i.edges.Probe = lying{i.edges.Probe, c.world, test.change} })
			c.wantStop(r, fault.Refused, "cannot "+string(test.before), ":3996", said)
			c.finish()
		})
	}
}

func TestAnObjectUnderTheOldKeyIsRewrittenBeforeThatKeyGoes(t *testing.T) {
	simulate(t, withEtcd(), only("encryption-key"), func(c *cluster) {
		c.rotateUntil(phases.Reissue)
		c.with(func() { c.encrypted |= original }) // as a restored backup would
		c.wantSaid(c.finish(), "going over the previous phase again")

		c.with(func() { c.encrypted |= original })
		if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), "/registry/secrets/default/0") {
			t.Errorf("verify said: %v", err)
		}
	})
}

// backdating has the kubelets present certificates that are older than their machines.
type backdating struct{ probe.Transport }

func (b backdating) Do(ctx context.Context, request probe.Request) (probe.Response, error) {
	response, err := b.Transport.Do(ctx, request)
	if err == nil && request.Target == probe.Kubelet {
		response.Certificate.NotBefore = response.Certificate.NotBefore.AddDate(0, 0, -1)
	}
	return response, err
}

func TestACertificateFromBeforeTheRotationFailsTheProof(t *testing.T) {
	simulate(t, smallCluster(), only("leaf-certs"), func(c *cluster) {
		r := c.rotate(func(i *invocation) { i.edges.Probe = backdating{i.edges.Probe} })
		c.wantStop(r, fault.Refused, "still works in 7 places", "its certificate is from before the rotation")
	})
}
