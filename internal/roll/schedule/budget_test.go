package schedule

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

// trial rolls a random cluster, in which boots and drains take any time, windows open and close, and the run is killed.
// It counts from the machines themselves, and shares no arithmetic with the scheduler.
type trial struct {
	*world
	random             *rand.Rand
	surge, unavailable int // as the operator gave them
	nodes              *Nodes
	open               bool
}

func newTrial(seed uint64) *trial {
	random := rand.New(rand.NewPCG(seed, 0))
	t := &trial{random: random, surge: random.IntN(5), unavailable: random.IntN(4), nodes: NewNodes(&Timings{}), open: true}
	if t.surge == 0 {
		t.unavailable++
	}
	t.world = newWorld(fmt.Sprint(t.surge), fmt.Sprint(t.unavailable))
	for i, name := range []string{"a", "b", "c", "d"}[:1+random.IntN(4)] {
		t.with(name, kops.Node, random.IntN(9), random.IntN(2))
		switch limit := new(intstr.FromInt(1 + random.IntN(2))); random.IntN(6) {
		case 0:
			t.Groups[i].Limits.MaxSurge = limit
		case 1:
			t.Groups[i].Limits.MaxUnavailable = limit
		case 2:
			t.Leave.Groups = append(t.Leave.Groups, name)
		}
	}
	return t
}

// run returns the first rule that is broken.
func (t *trial) run() error {
	for range 5000 {
		if t.random.IntN(20) == 0 {
			t.open = !t.open
		}
		if t.open && t.random.IntN(30) == 0 {
			t.nodes = NewNodes(&Timings{})
		}
		before := t.outOfService()
		done := t.look()
		if after := t.outOfService(); !t.open && slices.ContainsFunc(after, func(id string) bool { return !slices.Contains(before, id) }) {
			return fmt.Errorf("outside a window it went from %v to %v", before, after)
		}
		if err := t.judge(done); err != nil || done {
			return err
		}
		t.cloudActs()
	}
	return errors.New("it never ends")
}

func (t *trial) look() (done bool) {
	permits := NodePermits{}
	if !t.open {
		permits = NodePermits{notNow, notNow}
	}
	round, _, _ := t.nodes.Look(&t.Picture, permits)
	for _, detach := range round.Decide(Answers{}).Detach {
		for _, id := range detach.IDs {
			t.machine(id).Detached = true
		}
	}
	done = describe(round.Outcome()) == "done"
	for _, id := range machinesOf(t.nodes.Drains()) {
		t.editNode(id, retiring)
	}
	return done
}

func (t *trial) cloudActs() {
	t.pass(time.Second)
	for _, id := range machinesOf(t.nodes.Drains()) {
		if t.random.IntN(3) == 0 {
			t.terminate(id)
		}
	}
	for _, machine := range t.Where((*Machine).Alive) {
		if !t.Joined(&machine) && t.random.IntN(4) == 0 {
			t.join(machine.ID)
		}
	}
	for _, g := range t.Groups {
		if t.count(g, func(m *Machine, _ kube.Node) bool { return !m.Detached }) < g.Desired && t.random.IntN(2) == 0 {
			t.launch(g)
		}
	}
}

func (t *trial) count(g Group, matches func(*Machine, kube.Node) bool) int {
	return len(t.Where(func(machine *Machine) bool {
		node, _ := t.index.Node(machine.ID)
		return machine.Group == g.Name && machine.State == cloud.Running && matches(machine, node)
	}))
}

func (t *trial) outOfService() (events []string) {
	for _, machine := range t.Machines {
		if node, _ := t.index.Node(machine.ID); node.Mark == kube.Retiring {
			events = append(events, machine.ID+" cordoned")
		}
		if machine.Detached {
			events = append(events, machine.ID+" detached")
		}
	}
	return events
}

func (t *trial) judge(done bool) error {
	allExtra, allMissing, proven := 0, 0, false
	for _, g := range t.Groups {
		left := slices.Contains(t.Leave.Groups, g.Name)
		extra := t.count(g, func(m *Machine, _ kube.Node) bool { return m.Detached })
		missing := max(0, g.Desired-t.count(g, func(_ *Machine, node kube.Node) bool { return node.Ready && node.Mark != kube.Retiring }))
		stale := t.count(g, func(m *Machine, _ kube.Node) bool { return m.Stale != "" })
		switch {
		case left && extra+missing > 0:
			return fmt.Errorf("it touched %s, which is left alone", g.Name)
		case g.Limits.MaxSurge != nil && extra > g.Limits.MaxSurge.IntValue(), g.Limits.MaxUnavailable != nil && missing > g.Limits.MaxUnavailable.IntValue():
			return fmt.Errorf("%s is past its own limit, with %d extra and %d missing", g.Name, extra, missing)
		// A resumed roll that finds nothing stale leaves the last boots to the next gate.
		case done && !left && (stale > 0 || missing > 0 && t.nodes.Total > 0):
			return fmt.Errorf("it ended with %d stale and %d missing in %s", stale, missing, g.Name)
		}
		allExtra, allMissing = allExtra+extra, allMissing+missing
		proven = proven || t.count(g, func(m *Machine, node kube.Node) bool { return m.Stale == "" && node.Ready }) > 0
	}
	switch {
	case allExtra > t.surge:
		return fmt.Errorf("too many extra: %d of %d", allExtra, t.surge)
	case allMissing > t.unavailable:
		return fmt.Errorf("too many missing: %d of %d", allMissing, t.unavailable)
	case !proven && (allExtra > 1 || allMissing > 1):
		return fmt.Errorf("%d extra and %d missing before a canary works", allExtra, allMissing)
	}
	return nil
}

func TestARollNeverExceedsItsBudget(t *testing.T) {
	seeds := uint64(300)
	if testing.Short() {
		seeds = 40
	}
	for seed := range seeds {
		if err := newTrial(seed).run(); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

// The scheduler is given looser rules than those that the trial judges by.
func TestTheTrialNoticesABrokenRule(t *testing.T) {
	for want, loosen := range map[string]func(*trial){
		"too many extra":   func(t *trial) { t.Pace.MaxSurge.IntVal++ },
		"too many missing": func(t *trial) { t.Pace.MaxUnavailable.IntVal++ },
	} {
		noticed := 0
		for seed := range uint64(50) {
			trial := newTrial(seed)
			loosen(trial)
			if err := trial.run(); err != nil && strings.HasPrefix(err.Error(), want) {
				noticed++
			}
		}
		if noticed < 10 {
			t.Errorf("%q was noticed for %d of 50 seeds", want, noticed)
		}
	}
}
