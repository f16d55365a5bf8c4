package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/words"
)

// NotEnded is the ExitCode of a run that is at work, or was killed.
const NotEnded = -1

// Activity is what a run is doing, or was when it ended.
type Activity struct {
	Phase string `json:"phase,omitempty"`
	Step  string `json:"step,omitempty"`
	// Done of Total masters, nodes or pods, which Of names.
	Of    string `json:"of,omitempty"`
	Done  int    `json:"done"`
	Total int    `json:"total"`

	WaitingFor   string    `json:"waitingFor,omitempty"`
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	OnPurpose    bool      `json:"onPurpose,omitzero"` // as for a window
	Until        time.Time `json:"until,omitzero"`

	AdvancedAt time.Time `json:"advancedAt,omitzero"`
}

// Stop is why an unfinished rotation stands still.
type Stop struct {
	At      time.Time `json:"at,omitzero"` // zero if its run was killed
	Planned bool      `json:"planned"`
	Cause   string    `json:"cause,omitempty"`
	Hint    string    `json:"hint,omitempty"`
}

// Eviction is a pod that rotator took away.
type Eviction struct {
	Pod      string    `json:"pod"`
	Workload string    `json:"workload,omitempty"`
	Node     string    `json:"node,omitempty"`
	Phase    string    `json:"phase"`
	At       time.Time `json:"at"`
	Deleted  bool      `json:"deleted,omitzero"` // without asking a PodDisruptionBudget
}

// present says what an unfinished rotation is doing, or where it stopped.
func (d Status) present(p page) {
	if d.Stop == nil && d.State != Running {
		return
	}
	now, live, stop := d.Activity, d.State == Running, *cmp.Or(d.Stop, &Stop{})
	p.heading(either(live, "Now", "Why it stopped"))
	p.facts([]fact{
		{"Stopped", when(!live, joined(", ", stops[d.Condition], moment(stop.At)))},
		{"Step", joined(": ", now.Phase, now.Step)},
		{"Progress", when(now.Total > 0, fmt.Sprintf("%d of %d %s", now.Done, now.Total, now.Of))},
		{either(live, "Waiting for", "Waited for"), when(now.WaitingFor != "",
			joined(", ", now.WaitingFor, "since "+moment(now.WaitingSince), when(!now.Until.IsZero(), "until "+moment(now.Until))))},
		{"Last advance", moment(d.AdvancedAt) + when(!d.AdvancedAt.IsZero(), " ("+age(d.AdvancedAt, time.Now())+" ago)")},
		{"Cause", oneLine(stop.Cause)},
		{"Hint", stop.Hint},
	})
}

// oneLine joins a message and the list below it.
func oneLine(message string) string {
	return strings.Join(words.Map(strings.Split(message, "\n"), func(line string) string { return strings.Join(strings.Fields(line), " ") }), "; ")
}

var stops = map[Condition]string{
	IsPaused: "as planned", IsInterrupted: "by a signal", IsRefused: "because a check said no", IsFailed: "by a failure",
	IsKilled: "without a word: its run was killed, or lost the lease",
}

var endings = map[fault.Kind]string{
	fault.None: "done", fault.Failed: "failed", fault.Usage: "wrong usage", fault.Refused: "refused", fault.Locked: "lost the lease",
	fault.Paused: "paused", fault.Interrupted: "interrupted", fault.Terminated: "terminated",
}

// runSections list the runs, those that preflight refused among them, and why each stopped.
func (d Status) runSections(p page) {
	runs := slices.Concat(d.Runs, d.Refusals)
	slices.SortStableFunc(runs, func(a, b Run) int { return a.StartedAt.Compare(b.StartedAt) })
	t := table{columns: []string{"began (UTC)", "outcome", "who"}, whole: true}
	var causes []string
	for _, run := range runs {
		outcome, began := cmp.Or(endings[run.Outcome], "exit "+strconv.Itoa(run.ExitCode)), formatted(run.StartedAt, time.DateTime)
		if run.EndedAt.IsZero() {
			outcome = either(d.State == Running && run.StartedAt.Equal(d.Runs[len(d.Runs)-1].StartedAt), "running", "killed")
		}
		t.add(began, outcome, joined(", ", run.Who, when(run.Caller != "", "as "+run.Caller), when(run.Version != "", "rotator "+run.Version),
			when(len(run.Overrides) > 0, "with "+strings.Join(run.Overrides, " ")), when(run.Approval != "", "under the approval "+run.Approval),
			when(run.Reason != "" && run.Reason != d.Reason, "because: "+run.Reason)))
		if shownAbove := d.Stop != nil && run.EndedAt.Equal(d.Stop.At); run.Cause != "" && !shownAbove {
			causes = append(causes, began+": "+oneLine(run.Cause))
		}
	}
	tableSection(p, "Runs", t)
	listSection(p, "Why earlier runs stopped", causes)
}

func evictionSection(p page, evictions []Eviction) {
	t := table{columns: []string{"at (UTC)", "pod", "node"}, whole: true}
	for _, e := range evictions {
		t.add(formatted(e.At, time.DateTime), e.Pod+when(e.Deleted, " (deleted)"), e.Node)
	}
	tableSection(p, fmt.Sprintf("Pods evicted (%d)", len(evictions)), t)
}
