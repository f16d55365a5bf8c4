package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

var backwards = rotation.Options{Rollback: true}

func (c *cluster) rollBackToTheEnd(tamper ...func(*invocation)) result {
	c.t.Helper()
	c.goal, c.goal.rolledBack = c.goal.anyRolls(), true
	c.options = rotation.Options{Rollback: true, WaitTimeout: c.options.WaitTimeout}
	return c.finish(tamper...)
}

func findingOf(plan report.Plan, code string) (found report.Finding) {
	if i := slices.IndexFunc(plan.Findings, func(finding report.Finding) bool { return finding.Code == code }); i >= 0 {
		found = plan.Findings[i]
	}
	return found
}

func TestRollbackPastAMasterThatCannotBoot(t *testing.T) {
	const fresh = original << 1
	for phase, fails := range map[phases.Name]func(credentials) bool{
		phases.Stage:    func(held credentials) bool { return held[etcdPeersCA].trusts.has(fresh) },
		phases.Promote:  signsWith(etcdPeersCA, fresh),
		phases.Distrust: func(held credentials) bool { return held[encryptionKey].trusts == fresh },
	} {
		for _, test := range []struct{ masters, diesToo int }{{1, 0}, {3, 0}, {3, 1}} {
			t.Run(fmt.Sprintf("in %s, %d of %d masters", phase, 1+test.diesToo, test.masters), func(t *testing.T) {
				s := smallCluster()
				s.masters = test.masters
				simulate(t, s, rotation.Options{WaitTimeout: 90 * time.Second}, func(c *cluster) {
					c.failMastersThat(fails)
					r := c.rotate()
					c.wantStop(r, fault.Failed, "gave up")
					if r.status.NextPhase != string(phase) {
						t.Fatalf("it stopped in %s", r.status.NextPhase)
					}
					c.with(func() {
						for _, m := range c.upWithRole(kops.ControlPlane)[:test.diesToo] {
							c.terminate(m)
						}
					})
					c.settle()
					c.rollBackToTheEnd()
				})
			})
		}
	}
}

// editArchive replaces the archive's JSON, or deletes it for "", and returns what undoes that.
func (c *cluster) editArchive(edit func(string) string) (restore func()) {
	c.with(func() {
		for url, intact := range c.objects {
			if name, is := strings.CutPrefix(url, secretURL("rotator-archive-")); is {
				restore = func() { c.with(func() { c.objects[url] = intact }) }
				if delete(c.objects, url); edit(intact.secret) != "" {
					c.putSecret("rotator-archive-"+name, []byte(edit(intact.secret)))
				}
				return
			}
		}
	})
	return restore
}

// asTheFirstReleaseWroteIt takes from the checkpoint the fields that it did not have.
func (c *cluster) asTheFirstReleaseWroteIt() {
	c.with(func() {
		c.put(checkpointURL, regexp.MustCompile(`,"archived":\[[^]]*\]|,"readBack":true`).ReplaceAll(c.objects[checkpointURL].data, nil))
	})
}

func TestAMissingOrPartialArchiveStopsRollbackAndVerify(t *testing.T) {
	dropping := func(pattern string) func(string) string {
		return func(text string) string { return regexp.MustCompile(pattern).ReplaceAllString(text, "") }
	}
	for name, test := range map[string]struct {
		edit  func(string) string
		cause string
	}{
		"missing":             {dropping(`.*`), "has vanished"},
		"without a token":     {dropping(`"admin":\{[^}]*\},`), "lacks the values of admin"},
		"without old values":  {dropping(`"old":"[^"]*",`), "lacks the values of admin"},
		"without the key":     {dropping(`,"encryption":\{[^}]*\}`), "lacks the values of encryptionconfig"},
		"of another rotation": {dropping(rotationID), "belongs to the rotation"},
	} {
		for _, firstRelease := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, first release %t", name, firstRelease), func(t *testing.T) {
				simulate(t, smallCluster(), only("tokens", "encryption-key"), func(c *cluster) {
					c.finish()
					if firstRelease {
						c.asTheFirstReleaseWroteIt()
					}
					restore := c.editArchive(test.edit)
					c.wantNoWrite(func() { c.wantStop(c.runWith(backwards), fault.Refused, "rotator-archive-", test.cause) })
					if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), test.cause) {
						t.Errorf("verify said: %v", err)
					}
					restore()
					c.rollBackToTheEnd()
				})
			})
		}
	}
}

func TestTheArchiveOfTokensAlone(t *testing.T) {
	gone := func(string) string { return "" }
	t.Run("is needed once they have changed", func(t *testing.T) {
		simulate(t, smallCluster(), only("tokens"), func(c *cluster) {
			c.onWrite("ec2 Terminate", 1, func() { c.processes[0].kill() })
			c.rotate()
			restore := c.editArchive(gone)
			c.wantNoWrite(func() {
				c.wantStop(c.rotate(), fault.Refused, "has vanished", "--escalate")
				c.wantStop(c.runWith(backwards), fault.Refused, "has vanished")
			})
			restore()
			c.finish()
		})
	})
	t.Run("and not before", func(t *testing.T) {
		simulate(t, smallCluster(), only("tokens", "service-account"), func(c *cluster) {
			c.rotateUntil(phases.Promote)
			c.editArchive(gone)
			c.rollBackToTheEnd()
		})
	})
}

func TestARollbackWarnsOfWhatItRevivesAndKeepsTheRecord(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		revived := func() (names []string) {
			for _, subject := range findingOf(c.preview(backwards), "rollback-revives").Subjects {
				names = append(names, subject.Name)
			}
			return names
		}
		c.rotateUntil(phases.Promote)
		if got := revived(); got != nil {
			t.Errorf("nothing is revoked yet, but it names %v", got)
		}
		c.rotateUntil(phases.Reissue)
		if got := revived(); !slices.Equal(got, []string{"the Secret shop/db-token"}) {
			t.Errorf("after reissue it names %v", got)
		}
		forward := c.finish().status
		if got := revived(); !slices.Contains(got, "kubernetes-ca") || !slices.Contains(got, "tokens") {
			t.Errorf("at the end it names %v", got)
		}
		c.wantSaid(c.rollBackToTheEnd(), "valid again")
		status := must(look(c, rotation.Status))
		if len(status.Plans) != 1 || status.PlanID == forward.PlanID {
			t.Fatalf("the plan is %s, after %+v", status.PlanID, status.Plans)
		}
		if kept := status.Plans[0]; kept.PlanID != forward.PlanID || len(kept.Proof) == 0 || !reflect.DeepEqual(kept.Proof, forward.Proof) || !kept.FinishedAt.Equal(forward.FinishedAt) {
			t.Errorf("of the rotation it kept %s", must(json.Marshal(kept)))
		}
	})
}

func TestAHookThatFailsAfterVerifyIsCalledAgain(t *testing.T) {
	for _, id := range []string{"", rotationID} {
		simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
			for _, rollback := range []bool{false, true} {
				calls := 0
				failsTwice := func(i *invocation) {
					i.edges.Hook = func(_ context.Context, event rotation.Event) error {
						if event.Rollback != rollback {
							t.Errorf("the hook heard %+v", event)
						}
						if calls += one(event.Phase == phases.Verify); event.Phase == phases.Verify && calls <= 2 {
							return errors.New("the vault is sealed")
						}
						return nil
					}
				}
				options := rotation.Options{ID: id, Only: c.options.Only, Rollback: rollback}
				for range 2 {
					c.wantStop(c.runWith(options, failsTwice), fault.Failed, "after verify", "the vault is sealed")
				}
				c.wantDone(c.runWith(options, failsTwice))
				if c.wantNoWrite(func() { c.runWith(options, failsTwice) }); calls != 3 {
					t.Errorf("with the ID %q, it heard of verify %d times", id, calls)
				}
			}
		})
	}
}
