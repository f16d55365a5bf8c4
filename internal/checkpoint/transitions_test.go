package checkpoint

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"rotator/pkg/phases"
)

func begun() *State {
	state := &State{
		Version: FirstVersion, Cluster: "c", ID: "a", Archive: "archive", Strategy: phases.Graceful, NodeRolls: 2,
		Credentials: []string{phases.KubernetesCA}, Keys: map[string]KeyChange{phases.KubernetesCA: {From: "1", Old: []string{"1"}, New: "2"}},
	}
	state.Restart(time.Unix(0, 0).UTC())
	state.BeginRun(Run{Who: "first"})
	return state
}

func encoded(t *testing.T, state *State) string {
	t.Helper()
	data, err := state.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// A write may fail after its change was worked out, so no transition may touch the state that it came from.
func TestAnySequenceOfTransitionsSurvivesARoundTripAndLeavesItsPastAlone(t *testing.T) {
	seeds := uint64(200)
	if testing.Short() {
		seeds = 30
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		name := func() string { return fmt.Sprint("name-", random.IntN(4)) }
		now := func() time.Time { return time.Unix(random.Int64N(1<<32)+1, random.Int64N(1e9)) }
		phase := func() phases.Name { return phases.Graceful.Names()[random.IntN(5)] }
		transitions := []func(*State){
			func(s *State) { s.StartPhase(phase(), now()) },
			func(s *State) { s.FinishPhase(phase(), now()) },
			func(s *State) { s.ShelvePlan(now(), true) },
			func(s *State) { s.Restart(now().UTC()) },
			func(s *State) { s.BeginRun(Run{Who: name(), StartedAt: now().UTC()}) },
			func(s *State) { s.EditRun(func(run *Run) { run.ExitCode = random.IntN(6) }) },
			func(s *State) { s.RecordReplaced([]Replacement{{Instance: name(), Master: true}}, now()) },
			func(s *State) { s.LearnProfiles(map[string]Profile{name(): {name(): {Signer: name()}}}) },
			func(s *State) { s.NoteMoment(name(), now()) },
		}
		states, texts := []*State{begun()}, []string{encoded(t, begun())}
		for range 40 {
			next := states[random.IntN(len(states))].With(transitions[random.IntN(len(transitions))])
			states, texts = append(states, next), append(texts, encoded(t, next))
		}
		for i, state := range states {
			if got := encoded(t, state); got != texts[i] {
				t.Fatalf("seed %d: a later transition changed\n%s into\n%s", seed, texts[i], got)
			}
			read, err := Parse([]byte(texts[i]), "c")
			if err != nil || encoded(t, read) != texts[i] {
				t.Fatalf("seed %d: %s does not survive: %v", seed, texts[i], err)
			}
		}
	}
}

func TestARestartKeepsOnlyTheAuditRecord(t *testing.T) {
	state := begun()
	state.StartPhase(phases.Stage, time.Now())
	state.Trust, state.Milestones.Rewritten, state.UnannouncedPhase = phases.Staged, true, phases.Stage
	state.Strategy = phases.Emergency
	state.Restart(time.Now())
	if state.Phases.Next() != phases.Regenerate || state.Trust != "" || state.Milestones.Rewritten || state.UnannouncedPhase != "" {
		t.Errorf("it is left as %+v", state)
	}
	if earlier := state.Audit.Earlier; len(earlier) != 1 || !earlier.Started(phases.Stage) {
		t.Errorf("it remembers %+v", earlier)
	}
}

func TestAMachineIsRecordedOnceAndAProfileKeepsItsFirstReading(t *testing.T) {
	state := begun()
	for i, id := range []string{"a", "b", "a"} {
		state.RecordReplaced([]Replacement{{Instance: id, Master: id == "a"}}, time.Unix(int64(i), 0))
		state.LearnProfiles(map[string]Profile{"hash": {"ca": {Signer: fmt.Sprint(i)}}})
	}
	if audit := state.Audit; len(audit.Replaced) != 2 || audit.LastEnded(true).Unix() != 2 || audit.LastEnded(false).Unix() != 1 {
		t.Errorf("it recorded %+v", audit.Replaced)
	}
	if signer := state.Profiles["hash"]["ca"].Signer; signer != "0" {
		t.Errorf("the profile's signer is %s", signer)
	}
}

func TestWhatIsRefusedAsDamaged(t *testing.T) {
	for want, damage := range map[string]func(*State){
		"lacks its version":            func(s *State) { s.ID = "" },
		"belongs to the cluster":       func(s *State) { s.Cluster = "other" },
		"not those of its strategy":    func(s *State) { s.Strategy = phases.Emergency },
		"lacks the key IDs":            func(s *State) { s.Keys = nil },
		"version 1, and its":           func(s *State) { s.Credentials = []string{"one that the first version lacks"} },
		"and this rotator reads up to": func(s *State) { s.Version = latestVersion + 1 },
	} {
		if _, err := Parse([]byte(encoded(t, begun().With(damage))), "c"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
