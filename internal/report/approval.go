package report

import (
	"cmp"
	"strings"
	"time"

	"rotator/internal/text"
)

// Approval is what --approval binds besides the plan's ID, as flags.
type Approval struct {
	ID        string   `json:"id"`
	Pace      []string `json:"pace"`
	Overrides []string `json:"overrides"`
}

// Impact is what a phase that has yet to finish will do to the cluster's users.
type Impact struct {
	Phase    string   `json:"phase"`
	Seconds  int      `json:"seconds"`
	Restarts []string `json:"restarts"`
	Breaks   []string `json:"breaks"`
	Undo     string   `json:"undo"`
}

// Breakage is a kind of holder outside the cluster, and when the rotation breaks it.
type Breakage struct {
	Holder     string `json:"holder"`
	Credential string `json:"credential"`
	Phase      string `json:"phase"`
	Remedy     string `json:"remedy"`
}

func impactTable(impacts []Impact) table {
	t := table{columns: []string{"phase", "what", "detail"}, whole: true}
	for _, impact := range impacts {
		t.add(impact.Phase, "takes", either(impact.Seconds == 0, "only its checks", roughly(impact.Seconds)))
		t.add(impact.Phase, "restarts", cmp.Or(strings.Join(impact.Restarts, "; "), "nothing"))
		t.add(impact.Phase, "breaks", cmp.Or(strings.Join(impact.Breaks, "; "), "nothing"))
		t.add(impact.Phase, "undo", impact.Undo)
	}
	return t
}

func roughly(seconds int) string {
	took := time.Duration(seconds) * time.Second
	if took > 10*time.Minute {
		took = took.Round(time.Minute)
	}
	return "about " + text.Span(took)
}

func breakageTable(breakages []Breakage) table {
	t := table{columns: []string{"at", "who holds", "what to do"}, whole: true}
	for _, breakage := range breakages {
		t.add(breakage.Phase, breakage.Holder, breakage.Remedy)
	}
	return t
}

func approvalSection(p page, approval *Approval) {
	if approval == nil {
		return
	}
	p.heading("To bind the pace and the overrides too, pass --approval")
	p.facts([]fact{
		{"Approval", approval.ID},
		{"Pace", strings.Join(approval.Pace, " ")},
		{"Overrides", cmp.Or(strings.Join(approval.Overrides, " "), "none")},
	})
}
