package model

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/fault"
	"rotator/internal/inspect"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/pause"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/text"
	"rotator/internal/wait"
	"rotator/internal/window"
	"rotator/pkg/phases"
)

const pauseURL = configBase + "/" + pause.File

// within adds a daily window that opens so many minutes from now, and lasts so many.
func within(options rotation.Options, opens, lasts int) rotation.Options {
	from := time.Now().UTC().Add(time.Duration(opens) * time.Minute)
	hours := from.Format(time.TimeOnly) + "-" + from.Add(time.Duration(lasts)*time.Minute).Format(time.TimeOnly)
	options.Windows = append(slices.Clip(options.Windows), must(window.Parse(hours)))
	return options
}

// setPause is `rotator pause` or `rotator resume`, with the world locked.
func (w *world) setPause(paused bool) {
	w.put(pauseURL, must(json.Marshal(pause.Order{Version: 1, Paused: paused, Who: "someone", Reason: "a sale", At: time.Now()})))
}

// disruptions are the writes that take something away or change what boots. A run may record and uncordon at any time.
func (w *world) disruptions() []entry {
	return slices.DeleteFunc(w.writes(""), func(e entry) bool {
		return strings.HasPrefix(e.subject, configBase+"/backups/") || slices.Contains([]string{"ReinstateNode", "HoldDrift"}, e.verb)
	})
}

// judgeRest checks that nothing is half done.
func (w *world) judgeRest() {
	w.judgePause()
	serving := 0
	for _, m := range w.machines {
		if m == nil || !m.up() {
			continue
		}
		if m.node.Mark == kube.Retiring && !m.node.Uncordoned {
			w.violate("%v was left cordoned", m)
		}
		if m.role == kops.ControlPlane && m.node.Ready {
			serving++
		}
	}
	if serving < w.shape.masters {
		w.violate("it rests with %d masters", serving)
	}
}

func slowCluster() shape {
	s := smallCluster()
	s.masterBoot, s.nodeBoot, s.podStart = 100*time.Second, 70*time.Second, 10*time.Second
	return s
}

func TestARotationKeepsToItsWindows(t *testing.T) {
	for name, edit := range map[string]func(*shape, *rotation.Options){
		"surging": func(*shape, *rotation.Options) {},
		"in place": func(_ *shape, o *rotation.Options) {
			o.MaxSurge, o.MaxUnavailable = new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
		},
		"Karpenter": func(s *shape, _ *rotation.Options) {
			s.groups = append(s.groups, groupShape{name: "spot", size: 2, karpenter: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, options := slowCluster(), rotation.Options{BootTime: 2 * time.Minute}
			edit(&s, &options)
			simulate(t, s, options, func(c *cluster) {
				for i := range 7 { // only the longer ones have room for promote
					options = within(within(options, 16*i+1, 4), 16*i+6, 10)
				}
				c.options.Windows = options.Windows
				ctx, done := context.WithCancel(c.t.Context())
				defer done()
				go func() { // as each window closes
					for {
						open, _ := options.Windows.Next(time.Now(), time.Second)
						if wait.Sleep(ctx, time.Until(open.To)) != nil {
							return
						}
						c.with(c.judgeRest)
					}
				}()
				r := c.finish()
				used := map[time.Time]bool{}
				for _, e := range c.disruptions() {
					open, _ := options.Windows.Next(e.at, 0)
					if used[open.To] = true; !open.From.Equal(e.at) {
						t.Fatalf("outside the windows, at %v: %v", e.at.Sub(epoch), e.call)
					}
				}
				if c.wantSaid(r, "closes too soon"); len(used) < 4 {
					t.Errorf("it used only %d windows", len(used))
				}
			})
		})
	}
}

func TestNightlyRunsFinishARotation(t *testing.T) {
	simulate(t, slowCluster(), rotation.Options{BootTime: 2 * time.Minute}, func(c *cluster) {
		c.options = within(c.options, 40, 10)
		first := time.Now().Add(39 * time.Minute)
		c.wantNoWrite(func() { c.wantStop(c.rotateFor(30*time.Minute), fault.Paused, "--timeout comes before the window") })
		for night := range 8 {
			time.Sleep(time.Until(first.AddDate(0, 0, night)))
			r := c.rotateFor(30 * time.Minute)
			if r.err == nil {
				c.wantFinished(r)
				return
			}
			if c.wantStop(r, fault.Paused, "window"); r.took > 11*time.Minute {
				t.Errorf("it waited %v for a window that it would not see", r.took)
			}
			c.with(c.judgeRest)
		}
		t.Fatal("it never finishes")
	})
}

func TestAWindowThatIsTooShortIsRefusedBeforeAnyWrite(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.options = within(c.options, 0, 10)
		c.wantNoWrite(func() {
			c.wantStop(c.rotate(), fault.Refused, "replace every master", "11m45s", "the longest lasts 10m")
		})
	})
}

func TestAnEditDuringAWaitStopsTheRunBeforeItWrites(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Stage)
		time.AfterFunc(time.Minute, func() {
			c.with(func() {
				c.put(configBase+"/config", append(slices.Clone(c.objects[configBase+"/config"].data), "\n# edited\n"...))
			})
		})
		c.wantStop(c.runWith(within(c.options, 5, 60)), fault.Refused, "edited while the run waited")
		c.wantSigner(kubernetesCA, original)
	})
}

func TestAPauseStopsAtASafePointWhereverItFalls(t *testing.T) {
	s := smallCluster()
	s.masterBoot, s.nodeBoot = 20*time.Second, 15*time.Second
	for _, every := range []time.Duration{4 * time.Second, 9 * time.Second, 22 * time.Second, 47 * time.Second} {
		t.Run(every.String(), func(t *testing.T) {
			simulate(t, s, graceful, func(c *cluster) {
				for pauses := range 200 {
					timer := time.AfterFunc(every, func() { c.with(func() { c.setPause(true) }) })
					r := c.rotate()
					if timer.Stop(); r.err == nil && pauses > 2 {
						c.wantFinished(r)
						return
					}
					c.wantStop(r, fault.Paused, "by someone", "a sale", "rotator resume")
					c.with(c.judgeRest)
					c.with(func() { c.setPause(false) })
				}
				t.Fatal("it never finishes")
			})
		})
	}
}

func TestAPauseHoldsUntilItIsLifted(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		for _, phase := range []phases.Name{phases.Stage, phases.Reissue} {
			c.with(func() { c.setPause(true) })
			c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Paused, "a sale") })
			if notes := strings.Join(c.preview(c.options).Notes, " "); !strings.Contains(notes, "a sale") {
				t.Errorf("the dry run says %q", notes)
			}
			c.with(func() { c.setPause(false) })
			c.rotateUntil(phase)
		}
		c.finish()
	})
}

func TestAKilledPromotionGoesOnToASafePoint(t *testing.T) {
	for name, shut := range map[string]func(*cluster) rotation.Options{
		"in spite of the pause": func(c *cluster) rotation.Options { c.with(func() { c.setPause(true) }); return c.options },
		"outside the window":    func(c *cluster) rotation.Options { return within(c.options, 600, 60) },
	} {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			c.rotateUntil(phases.Stage)
			c.rotate(func(i *invocation) { c.onWrite("ec2 Terminate", 1, i.kill) })
			c.options = shut(c)
			r := c.rotateFor(time.Hour)
			c.wantStop(r, fault.Paused)
			c.wantSaid(r, "going on to a safe point "+name)
			if c.with(c.judgeRest); r.status.NextPhase != string(phases.Reissue) {
				t.Errorf("%s: next comes %s", name, r.status.NextPhase)
			}
		})
	}
}

func TestAPauseEndsAWaitForTheClusterToBeWell(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Stage)
		c.with(func() {
			web := c.workloadNamed("web")
			web.neverStarts = true
			c.terminate(c.machines[c.pods[web.pods[0]].machine])
		})
		time.Sleep(time.Minute)
		time.AfterFunc(20*time.Second, func() { c.with(func() { c.setPause(true) }) })
		r := c.rotate()
		c.wantSaid(r, "to be well")
		if c.wantStop(r, fault.Paused, "a sale"); r.took > 30*time.Second {
			t.Errorf("it stopped after %v", r.took)
		}
	})
}

func TestNothingHoldsUpAnEmergency(t *testing.T) {
	simulate(t, smallCluster(), emergency, func(c *cluster) {
		held := c.options
		held.HoldGroups = []string{"nodes"}
		c.wantNoWrite(func() {
			c.wantStop(c.runWith(within(c.options, 600, 60)), fault.Usage, "waits for nothing")
			c.wantStop(c.runWith(held), fault.Usage, "--hold-group")
		})
		c.with(func() { c.setPause(true) })
		c.rotateUntil(phases.Regenerate)
		c.options = within(c.options, 600, 60)
		r := c.finish()
		if c.wantSaid(r, "does not stop this run"); r.took > time.Hour {
			t.Errorf("it took %v", r.took)
		}
	})
}

func TestOnlyALaterPauseStopsARollback(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Promote)
		c.with(func() { c.setPause(true) })
		back := rotation.Options{Rollback: true, Until: string(phases.Stage)}
		c.wantDone(c.runWith(back))
		back.Until = ""
		time.Sleep(time.Second)
		c.with(func() { c.setPause(true) })
		c.wantNoWrite(func() { c.wantStop(c.runWith(back), fault.Paused, "a sale") })
		c.with(func() { c.setPause(false) })
		c.wantDone(c.runWith(back))
		c.wantSigner(kubernetesCA, original)
	})
}

func TestASoakCountsAcrossRuns(t *testing.T) {
	simulate(t, smallCluster(), rotation.Options{Soak: 2 * time.Hour}, func(c *cluster) {
		r := c.rotateFor(time.Hour)
		c.wantStop(r, fault.Paused, "the end of the soak")
		c.wantOldStillTrusted(kubernetesCA)
		reissued, before := time.Now(), len(c.disruptions())
		time.Sleep(90 * time.Minute)
		c.finish()
		if soaked := c.disruptions()[before].at.Sub(reissued); soaked < 2*time.Hour-time.Second || soaked > 2*time.Hour+time.Minute {
			t.Errorf("distrust began %v after reissue", soaked)
		}
	})
}

func twoGroups() shape {
	s := smallCluster()
	s.groups = []groupShape{{name: "nodes", size: 3}, {name: "db", size: 2}}
	return s
}

// inService lists the machines of the groups that begin like this, each with its pods.
func (w *world) inService(prefix string) (found map[string][]int) {
	found = map[string][]int{}
	w.with(func() {
		for _, m := range w.machines {
			if m != nil && m.up() && strings.HasPrefix(w.groups[m.group].name, prefix) && m.node.Mark == kube.Unmarked && m.detachedAt.IsZero() {
				found[m.node.InstanceID] = slices.Clone(m.pods)
			}
		}
	})
	return found
}

// wantHeld runs with these options, and checks that the groups with this prefix lost no machine and no pod.
func (c *cluster) wantHeld(options rotation.Options, prefix string, next phases.Name) {
	c.t.Helper()
	before := c.inService(prefix)
	r := c.runWith(options)
	c.wantStop(r, fault.Paused, "held back", prefix)
	after := c.inService(prefix)
	for id, pods := range before {
		if now, stays := after[id]; !stays || slices.ContainsFunc(pods, func(pod int) bool { return !slices.Contains(now, pod) }) {
			c.t.Fatalf("%s had the pods %v, and now has %v", id, pods, now)
		}
	}
	if c.with(c.judgeRest); len(before) == 0 || r.status.NextPhase != string(next) {
		c.t.Fatalf("with %d machines held, next comes %s", len(before), r.status.NextPhase)
	}
}

func (c *cluster) wantReplaced(prefix string, during func()) {
	c.t.Helper()
	before := c.inService(prefix)
	during()
	for id := range c.inService(prefix) {
		if _, old := before[id]; old {
			c.t.Fatalf("%s was not replaced", id)
		}
	}
}

func TestAHeldGroupStaysInServiceAndNoGateOpens(t *testing.T) {
	for _, replacing := range [][]phases.Name{{phases.Reissue}, {phases.Stage, phases.Reissue}} {
		simulate(t, twoGroups(), rotation.Options{NodeRolls: len(replacing)}, func(c *cluster) {
			held := c.options
			held.HoldGroups = []string{"DB"}
			for _, phase := range replacing {
				c.wantReplaced("nodes", func() { c.wantHeld(held, "db", phase) })
				c.wantHeld(held, "db", phase)
				c.wantOldStillTrusted(kubernetesCA)
				c.rotateUntil(phase)
			}
			time.Sleep(c.shape.readLag)     // until then EC2 lists the last old node as running
			c.wantFinished(c.runWith(held)) // distrust replaces no node
		})
	}
}

func TestInstanceGroupHoldsTheMastersToo(t *testing.T) {
	simulate(t, twoGroups(), twoRolls, func(c *cluster) {
		canary := c.options
		canary.OnlyGroups = []string{"db"}
		c.wantReplaced("db", func() { c.wantHeld(canary, "control-plane", phases.Stage) })
		c.rotateUntil(phases.Stage)
		c.wantHeld(canary, "control-plane", phases.Promote)
		c.wantSigner(kubernetesCA, original)
		c.finish()
	})
}

func TestNoPodOfAHeldGroupIsRestarted(t *testing.T) {
	for name, workloads := range map[string]int{"for its own token": 2, "for a token Secret": 3} {
		t.Run(name, func(t *testing.T) {
			s := smallCluster()
			s.workloads = s.workloads[:workloads]
			simulate(t, s, only(phases.ServiceAccount), func(c *cluster) {
				c.rotateUntil(phases.Promote)
				held := c.options
				held.HoldGroups = []string{"nodes"}
				c.wantHeld(held, "nodes", phases.Reissue)
				c.finish()
			})
		})
	}
}

func TestAnUnknownGroupIsRefusedBeforeAnyWrite(t *testing.T) {
	simulate(t, twoGroups(), graceful, func(c *cluster) {
		c.wantNoWrite(func() {
			c.wantStop(c.runWith(rotation.Options{HoldGroups: []string{"node"}}), fault.Usage, "did you mean nodes")
			c.wantStop(c.runWith(rotation.Options{HoldGroups: []string{"db"}, OnlyGroups: []string{"db." + clusterName}}), fault.Usage, "both name db")
		})
	})
}

// nightly is `rotate --yes --when-due` with a limit that is always exceeded, even just after a rotation.
func (c *cluster) nightly(tamper ...func(*invocation)) result {
	return c.nightlyWith(inspect.Limits{FailWithin: 100 * text.Year}, tamper...)
}

func (c *cluster) nightlyWith(limits inspect.Limits, tamper ...func(*invocation)) result {
	options := c.options
	options.ID, options.WhenDue = "", limits
	return c.runWith(options, slices.Insert(tamper, 0, func(i *invocation) {
		i.edges.Lifetimes = func(ctx context.Context) ([]report.Lifetime, error) {
			return inspect.Lifetimes(ctx, i.edges.Cluster, i.edges.Cloud)
		}
	})...)
}

func TestAJobRotatesOnlyWhenDueAndNeverTwice(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.wantNoWrite(func() {
			r := c.nightlyWith(inspect.Limits{MaxAge: 100 * text.Year})
			if c.wantDone(r); r.status.State != report.NeverRotated {
				t.Errorf("the status is %q", r.status.State)
			}
			c.wantSaid(r, "no rotation is due")
		})
		c.nightly(func(i *invocation) { c.onWrite("ec2 Terminate", 5, i.kill) })
		r := c.nightlyWith(inspect.Limits{MaxAge: 100 * text.Year})
		if c.wantFinished(r); r.status.RotationID != "auto-2000-01-01" || len(r.status.Runs) != 2 {
			t.Errorf("it finished %q in %d runs", r.status.RotationID, len(r.status.Runs))
		}
		c.wantNoWrite(func() {
			r := c.nightly()
			c.wantDone(r)
			c.wantSaid(r, "the next is put off")
		})
	})
}

func TestOfTwoJobsOneRotates(t *testing.T) {
	for name, second := range map[string]func(*cluster) result{
		"at the same moment": func(c *cluster) result { return c.nightly() },
		"one checks while the other writes": func(c *cluster) result {
			return c.nightly(func(i *invocation) {
				read := i.edges.Lifetimes
				i.edges.Lifetimes = func(ctx context.Context) ([]report.Lifetime, error) {
					defer time.Sleep(6 * time.Second)
					return read(ctx)
				}
			})
		},
		// The first has finished by the time that the second's window opens.
		"one waits for its window": func(c *cluster) result {
			return c.nightly(func(i *invocation) { i.options = within(i.options, 15, 60) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				var jobs sync.WaitGroup
				var results [2]result
				jobs.Go(func() { results[0] = c.nightly() })
				jobs.Go(func() { results[1] = second(c) })
				jobs.Wait()
				if results[0].err != nil {
					results[0], results[1] = results[1], results[0]
				}
				if kind := fault.KindOf(results[1].err); kind != fault.None && kind != fault.Locked {
					t.Errorf("the other job: %v", results[1].err)
				}
				c.wantFinished(results[0]) // which counts the new keys
			})
		})
	}
}

func TestAJobDoesNotUndoARollback(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Promote)
		c.wantDone(c.runWith(rotation.Options{Rollback: true, Until: string(phases.Stage)}))
		c.wantNoWrite(func() { c.wantStop(c.nightly(), fault.Refused, "is being rolled back") })
		c.wantDone(c.runWith(rotation.Options{Rollback: true}))
		c.wantNoWrite(func() {
			c.wantStop(c.nightly(), fault.Refused, "was rolled back", "by hand")
			c.wantDone(c.nightlyWith(inspect.Limits{MaxAge: 100 * text.Year}))
		})
	})
}
