package report

import (
	"fmt"
	"slices"
	"strings"

	"rotator/internal/text"
	"rotator/internal/words"
)

func (d Proof) layOut(p page) {
	p.title("Proof for " + d.Cluster + when(d.RotationID != "", ", rotation "+d.RotationID))
	proofTable(p, d.Checks)
}

// proofTable gives one row to verifiers of a kind that answered alike, and says each detail once.
func proofTable(p page, checks []Check) {
	if len(checks) == 0 {
		p.paragraph(text.Caution, "There was nothing to check.")
		return
	}
	t := table{columns: []string{"credential", "old", "new", "verifier"}, whole: true}
	var details []string
	for _, ofCredential := range groupBy(checks, func(c Check) string { return c.Credential }) {
		for _, alike := range groupBy(ofCredential, func(c Check) Check {
			kind, _, _ := strings.Cut(c.Verifier, " ")
			return Check{Verifier: kind, Old: c.Old, New: c.New}
		}) {
			verifiers := words.Some(distinct(alike, func(c Check) string { return c.Verifier }))
			if keys := distinct(alike, oldKey); len(distinct(ofCredential, oldKey)) > 1 && len(keys) > 0 {
				verifiers += ", for " + words.Some(keys)
			}
			if said := distinct(alike, func(c Check) string { return c.Detail }); len(said) > 0 {
				detail := words.Some(said)
				if !slices.Contains(details, detail) {
					details = append(details, detail)
				}
				verifiers += fmt.Sprintf(" (%d)", slices.Index(details, detail)+1)
			}
			t.add(alike[0].Credential, shout(alike[0].Old, Accepted), shout(alike[0].New, Refused), verifiers)
		}
	}
	p.table(t)
	for i, detail := range details {
		p.paragraph(text.Normal, fmt.Sprintf("(%d) %s", i+1, detail))
	}
	p.paragraph(verdict(checks))
}

func oldKey(c Check) string { return c.OldKey }

// distinct lists the values of a field that are not empty, each once.
func distinct(checks []Check, field func(Check) string) []string {
	values := words.Map(groupBy(checks, field), func(alike []Check) string { return field(alike[0]) })
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

func (c Check) passed() bool { return c.Old == Refused && c.New == Accepted }

func shout(outcome, wrong Outcome) string {
	if outcome == wrong {
		return strings.ToUpper(string(outcome))
	}
	return string(outcome)
}

func verdict(checks []Check) (text.Tone, string) {
	var oldWorks, newFails, unproven int
	for _, check := range checks {
		switch {
		case check.Old == Accepted:
			oldWorks++
		case check.New == Refused:
			newFails++
		case !check.passed():
			unproven++
		}
	}
	passed := len(checks) - oldWorks - newFails - unproven
	summary := joined(" ",
		fmt.Sprintf("%d of %s passed: the old was refused and the new accepted.", passed, words.Count(len(checks), "check")),
		when(oldWorks > 0, fmt.Sprintf("In %d an old credential STILL WORKS.", oldWorks)),
		when(newFails > 0, fmt.Sprintf("In %d the new credential was REFUSED.", newFails)),
		when(unproven > 0, fmt.Sprintf("%d could not be made.", unproven)))
	switch {
	case oldWorks+newFails > 0:
		return text.Bad, summary
	case unproven > 0:
		return text.Caution, summary
	}
	return text.Good, summary
}
