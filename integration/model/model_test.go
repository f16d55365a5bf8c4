package model

import (
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

var (
	verbose      = flag.Bool("story", false, "print every write and all output of a failing test")
	firstSeed    = flag.Uint64("first-seed", 0, "the seed to start from")
	exhaustSeeds = flag.Int("exhaust", -1, "how many seeds to crash at every write")
	sampleSeeds  = flag.Int("sample", -1, "how many more seeds to crash at a few writes")
)

const (
	leastSchedules = 10_000
	sampledCrashes = 3
	latestCut      = 60 // writes into a run
)

// TestModel kills a run before and after each outside write, lets the operator
// resume, roll back or escalate, and has the world judge all that follows.
//
// A schedule is one such crash and all that follows it. Where nothing happens
// between two writes, the crash after one is the crash before the next, and counts once.
//
// A seed fixes the cluster, the options and the disturbances. It cannot fix the
// order of goroutines that wake at the same instant, so a rare failure may need -count.
func TestModel(t *testing.T) { exploreSeeds(t, newScenario) }

// TestModelWithOneNodeRoll does the same where a bridge spares the nodes a roll.
func TestModelWithOneNodeRoll(t *testing.T) { exploreSeeds(t, newBridgedScenario) }

func exploreSeeds(t *testing.T, scenarioOf func(seed uint64) scenario) {
	exhausted, sampled, brief := 63, 140, testing.Short()
	if brief {
		exhausted, sampled = 0, 2*int(plotCount)
	}
	seedsChosen := *exhaustSeeds >= 0 || *sampleSeeds >= 0
	if seedsChosen {
		exhausted, sampled = max(0, *exhaustSeeds), max(0, *sampleSeeds)
	}
	var count tally
	t.Cleanup(func() {
		t.Logf("%d schedules over %d seeds, of which %d were crashed at every one of their %d writes; %d disturbed runs stopped and were run again",
			count.schedules.Load(), count.seeds.Load(), count.exhausted.Load(), count.writes.Load(), count.stops.Load())
		ranInFull := !seedsChosen && !brief && !t.Failed() && int(count.seeds.Load()) == exhausted+sampled
		if ranInFull && count.schedules.Load() < leastSchedules {
			t.Errorf("that is fewer than %d", leastSchedules)
		}
	})
	for i := range exhausted + sampled {
		seed := *firstSeed + uint64(i)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			count.seeds.Add(1)
			s := scenarioOf(seed)
			(&exploration{scenario: s, t: t, count: &count, exhaustive: i < exhausted}).explore(s.plot.turns())
		})
	}
}

type tally struct{ seeds, exhausted, writes, schedules, stops atomic.Int64 }

// exploration is one seed's scenario, crashed at every write or at a few.
type exploration struct {
	scenario
	t          *testing.T
	count      *tally
	exhaustive bool
	dice       dice
}

// crash is the world as a run that was killed at a write left it.
type crash struct {
	snapshot
	where    string
	finished bool // the rotation had reached its end
}

// course is a command and what it must come to.
type course struct {
	options rotation.Options
	goal    goal
}

func (e *exploration) explore(turns []func(course) course) {
	e.dice = newDice(e.shape.seed, crashStream)
	start, forward := e.setUp()
	crashes, next := e.record(start, forward), forward
	for i, turn := range turns {
		// Only the last crash of a plot is tried everywhere. An earlier one is picked at random.
		if i > 0 && len(crashes) > 0 {
			crashes = e.record(pick(e.dice, crashes...), next)
		}
		if turn != nil {
			next = turn(forward)
			crashes = turnable(crashes, next)
		}
	}
	if e.exhaustive {
		e.count.exhausted.Add(1)
	} else {
		crashes = e.sample(crashes)
	}
	for _, from := range crashes {
		if e.t.Failed() {
			return
		}
		e.count.schedules.Add(1)
		e.follow(from, next, func(w *world) {
			// Some of these runs are cut short too. Ctrl-C frees the lease, so the next follows at once.
			if e.dice.oneIn(6) {
				cutShort(w, e.dice.IntN(latestCut), e.dice.oneIn(2), pick(e.dice, (*process).kill, (*process).interrupt))
			}
		})
	}
}

// setUp builds the cluster, and returns it with the command that rotates it.
func (e *exploration) setUp() (start crash, forward course) {
	synctest.Test(e.t, func(*testing.T) {
		w := e.shape.build()
		defer w.close()
		forward = course{e.options, w.begin(e.options)}
		e.disturb(w)
		if e.disturbances > 0 {
			forward.goal = forward.goal.anyRolls()
		}
		w.with(func() { start = crash{snapshot: w.snapshot(), where: "the start"} })
	})
	return start, forward
}

// sample picks a crash from each stretch of a run, so that they are spread over it.
func (e *exploration) sample(crashes []crash) (picked []crash) {
	if len(crashes) <= sampledCrashes {
		return crashes
	}
	for stretch := range slices.Chunk(crashes, (len(crashes)+sampledCrashes-1)/sampledCrashes) {
		picked = append(picked, pick(e.dice, stretch...))
	}
	return picked
}

// turns is what the operator does after each crash. Nil is the same command again.
func (p plot) turns() []func(course) course {
	return map[plot][]func(course) course{
		rollBackFromAnywhere: {rollBack}, resumeRollback: {rollBack, nil},
		escalateFromAnywhere: {escalate}, resumeEscalation: {escalate, nil}, escalateRollback: {rollBack, escalate},
	}[p]
}

func rollBack(c course) course {
	c.options.Only, c.options.Except, c.goal = nil, nil, c.goal.anyRolls()
	c.options.Rollback, c.goal.rolledBack = true, true
	return c
}

// escalate keeps the rotation's --only and --except for an odd seed. Without them it covers everything.
func escalate(c course) course {
	before := &world{state: c.goal.before.state}
	if before.shape.seed%2 == 0 {
		c.options.Only, c.options.Except = nil, nil
		everything := before.goalOf(c.options)
		c.goal.rotated, c.goal.tokens, c.goal.leaves = everything.rotated, true, true
	}
	c.options.Escalate, c.options.Strategy, c.goal = true, "", c.goal.anyRolls()
	c.goal.emergency, c.goal.newKeys = true, 2
	return c
}

// startOver escalates an escalation once more.
func startOver(c course) course {
	c = escalate(c)
	c.options.ID, c.goal.newKeys = "again", 3
	return c
}

// TestStartingOverFromAnywhere is TestModel for emergencies that are begun again.
func TestStartingOverFromAnywhere(t *testing.T) {
	plots := [][]func(course) course{{escalate}, {escalate, nil}, {escalate, startOver}, {escalate, startOver, nil}}
	for i := range 24 {
		t.Run(fmt.Sprint("seed=", i), func(t *testing.T) {
			t.Parallel()
			s := newScenario(uint64(i))
			s.plot, s.options.Strategy = resumeEmergency, phases.Emergency
			(&exploration{scenario: s, t: t, count: &tally{}}).explore(plots[i/2%len(plots)])
		})
	}
}

// turnable keeps the crashes that left a rotation to turn around. A finished one can still be rolled back.
func turnable(crashes []crash, next course) []crash {
	return slices.DeleteFunc(crashes, func(c crash) bool {
		begun := c.state.objects[checkpointURL] != nil
		return !begun || c.finished && next.options.Escalate
	})
}

// record follows a course that no one kills, and copies the world at each of its writes.
func (e *exploration) record(from crash, next course) (crashes []crash) {
	e.follow(from, next, func(w *world) {
		copiedAt, changes, writes := time.Time{}, 0, 0
		w.observe = func(write call, after bool) {
			writes += one(after)
			if changes == w.changes && copiedAt.Equal(time.Now()) {
				return // the last copy is of this very state
			}
			copiedAt, changes = time.Now(), w.changes
			where := fmt.Sprintf("before write %d (%v)", writes+1, write)
			if after {
				where = fmt.Sprintf("after write %d (%v)", writes, write)
			}
			crashes = append(crashes, crash{w.snapshot(), from.where + ", then a crash " + where, w.rotationFinished()})
		}
	})
	if e.exhaustive && len(crashes) > 0 {
		e.count.writes.Add(int64(len(crashes[len(crashes)-1].state.history) - len(from.state.history)))
	}
	return crashes
}

func (w *world) rotationFinished() bool {
	o := w.objects[checkpointURL]
	if o == nil {
		return false
	}
	_, last, _ := strings.Cut(string(o.data), `{"name":"verify"`)
	last, _, _ = strings.Cut(last, "}")
	return strings.Contains(last, "finishedAt")
}

// cutShort lets a run make so many writes, and ends it just before or just after the next.
func cutShort(w *world, writes int, endAfter bool, end func(*process)) {
	seen := 0
	w.observe = func(_ call, after bool) {
		if after != endAfter {
			return
		}
		if seen == writes {
			w.note("cut short", "the run")
			end(w.processes[0])
		}
		seen++
	}
}

// follow runs one command, again if it is killed, and judges the outcome.
func (e *exploration) follow(from crash, next course, watch func(*world)) {
	synctest.Test(e.t, func(t *testing.T) {
		w := from.restore()
		defer w.close()
		w.with(func() {
			w.rules.graceful = !next.goal.emergency
			watch(w)
		})
		runs := e.untilDone(w, next.options)
		last := runs[len(runs)-1]
		w.with(func() { w.observe = nil })
		if e.disturbances > 0 {
			time.Sleep(e.disturbedFor())
		}
		w.settle()
		var violations []string
		w.with(func() {
			switch {
			case last.err != nil:
				w.violate("the run stopped: %v", last.err)
			// A run with nothing left to do sees the dead run's lease, and so reports Running.
			case last.status.State != next.goal.state() && last.status.State != report.Running:
				w.violate("the rotation is %s", last.status.State)
			default:
				w.judgeOutcome(next.goal)
			}
			violations = w.violations
		})
		if len(violations) > 0 {
			t.Errorf("%v, from %s:\n%s\nto see all of it: go test ./integration/model -run '^%s$' -first-seed %d -exhaust %d -sample %d -story",
				e.plot, from.where, strings.Join(violations, "\n"), path.Dir(t.Name()), e.shape.seed, one(e.exhaustive), one(!e.exhaustive))
			if *verbose {
				t.Logf("%+v\nonly %v, except %v, %d node rolls\n%s", e.shape, e.options.Only, e.options.Except, e.options.NodeRolls, w.story(runs...))
			}
		}
	})
}

// untilDone runs a command again after a kill, and after a refusal that a disturbance explains.
func (e *exploration) untilDone(w *world, options rotation.Options) (runs []result) {
	for stops := 0; ; {
		r := w.run(options)
		runs = append(runs, r)
		switch {
		case r.killed, fault.KindOf(r.err) == fault.Interrupted:
		case fault.KindOf(r.err) == fault.Refused && stops < e.disturbances:
			stops++
			e.count.stops.Add(1)
			w.settle()
		default:
			return runs
		}
	}
}
