package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"rotator/internal/text"
	"rotator/internal/words"
)

func (d Plan) layOut(p page) {
	p.title(fmt.Sprintf("Plan to %s %s", either(d.Rollback, "roll back", "rotate"), d.Cluster))
	p.facts([]fact{
		{"Plan ID", d.PlanID},
		{"Rotation", joined(", ", d.RotationID, when(d.Resumes, "already begun"))},
		{"Strategy", d.Strategy},
		{"Estimate", d.Estimate.text()},
	})
	if d.First != "" {
		p.paragraph(text.Bad, d.First)
	}
	credentialSection(p, d.Credentials)
	tableSection(p, "Phases", d.phaseTable())
	tableSection(p, "What each phase costs", impactTable(d.Impacts))
	tableSection(p, "Who outside the cluster breaks when", breakageTable(d.Outside))
	tableSection(p, fmt.Sprintf("Machines to replace (%d)", len(d.Machines)), machineTable(d.Machines))
	tableSection(p, fmt.Sprintf("Pods to restart (%d)", len(d.Pods)), podTable(d.Pods))
	notRotatedSection(p, d.NotRotated)
	listSection(p, "Notes", d.Notes)
	listSection(p, "Expected outages", d.Outages)
	approvalSection(p, d.Approval)
	findingSection(p, d.Findings)

	switch {
	case slices.ContainsFunc(d.Findings, func(finding Finding) bool { return finding.Blocks }):
		p.paragraph(text.Bad, "Nothing was changed. This plan cannot run until what blocks it is mended.")
	case !slices.ContainsFunc(d.Phases, Phase.toRun):
		p.paragraph(text.Strong, "Nothing was changed, and this command has nothing left to do.")
	default:
		p.paragraph(text.Strong, "Nothing was changed. To run it, add:"+
			when(d.RotationID == "", " --id NAME")+when(d.PlanID != "", " --plan-id "+d.PlanID)+" --yes")
	}
}

func (p Phase) toRun() bool { return p.Selected && p.State != PhaseDone }

func (d Plan) phaseTable() table {
	t := table{columns: []string{"phase", "steps"}, whole: true}
	for _, phase := range d.Phases {
		switch {
		case phase.State == PhaseDone:
			t.add(phase.Name, "done already")
		case len(phase.Steps) == 0:
			t.add(phase.Name, "nothing to do for these credentials")
		default:
			for i, step := range phase.Steps {
				t.add(phase.Name+when(!phase.Selected, " (later)"), fmt.Sprintf("%d: %s", i+1, step.Text))
			}
		}
	}
	return t
}

func (e Estimate) text() string {
	if e.Seconds == 0 {
		return ""
	}
	hours := fmt.Sprintf("%.1f", e.ExtraInstanceHours)
	return roughly(e.Seconds) +
		when(hours != "0.0", " and "+hours+" extra instance-hours") +
		when(e.Basis != "", " ("+e.Basis+")")
}

// credentialSection shows the keys that exist, and names the rest in a few lines.
func credentialSection(p page, credentials []Credential) {
	if len(credentials) == 0 {
		return
	}
	p.heading("Credentials")
	keys := table{columns: []string{"credential", "key", "ID", "state", "expires"}, whole: true}
	var notes []string
	planned, newKeys := 0, false
	for _, credential := range credentials {
		for _, key := range credential.Keys {
			// A planned key has an expiry only if it is the operator's own.
			if key.State == KeyPlanned && key.ExpiresAt.IsZero() {
				planned++
				continue
			}
			newKeys = newKeys || key.Role == RoleNew
			keys.add(credential.Name, key.Role, key.ID, key.State, day(key.ExpiresAt))
		}
		if credential.Note != "" || len(credential.Keys) == 0 {
			notes = append(notes, joined(": ", credential.Name, credential.Note))
		}
	}
	if !newKeys {
		for _, row := range keys.rows {
			row[1] = "" // a column of nothing but "old" is left out
		}
	}
	if planned > 0 {
		notes = append([]string{words.Count(planned, "new key") + " will be made, one for each keyset"}, notes...)
	}
	if len(keys.rows) > 0 {
		p.table(keys)
	}
	if len(notes) > 0 {
		p.list(notes)
	}
}

// machineTable gives a row to each group and reason, so that a thousand machines take a few lines.
func machineTable(machines []Subject) table {
	t := table{columns: []string{"group", "count", "machines and why"}}
	for _, alike := range groupBy(machines, func(s Subject) Subject { return Subject{Group: s.Group, Reason: s.Reason} }) {
		names := words.Some(words.Map(alike, func(s Subject) string { return s.Name }))
		t.add(cmp.Or(alike[0].Group, "(none)"), strconv.Itoa(len(alike)), joined(": ", names, alike[0].Reason))
	}
	return t
}

// podTable gives a row to each workload. Rare reasons come first, so that the end of a long list hides none.
func podTable(pods []Subject) table {
	t := table{columns: []string{"why", "pods", "workload"}}
	reasons := groupBy(pods, func(s Subject) string { return s.Reason })
	slices.SortStableFunc(reasons, func(a, b []Subject) int { return len(a) - len(b) })
	for _, ofReason := range reasons {
		owner := func(s Subject) string { return cmp.Or(s.Group, "Pod "+s.Name) }
		for _, alike := range groupBy(ofReason, owner) {
			t.add(alike[0].Reason, strconv.Itoa(len(alike)), owner(alike[0]))
		}
	}
	return t
}

func subjectTable(noun string, subjects []Subject) table {
	t := table{columns: []string{noun, "why"}}
	for _, subject := range subjects {
		t.add(subject.Name, subject.Reason)
	}
	return t
}

func notRotatedSection(p page, subjects []Subject) {
	tableSection(p, "Not rotated", subjectTable("credential", subjects))
}

func findingSection(p page, findings []Finding) {
	if len(findings) == 0 {
		return
	}
	p.heading("Findings")
	// What blocks comes last, where a terminal leaves it in view.
	for _, blocks := range []bool{false, true} {
		for _, finding := range findings {
			if finding.Blocks == blocks {
				p.finding(finding)
			}
		}
	}
}

func (f Finding) codeAndPhase() string { return f.Code + when(f.Phase != "", ", in "+f.Phase) }
