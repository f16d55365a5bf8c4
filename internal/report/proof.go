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
	var notes footnotes
	for _, ofCredential := range groupBy(checks, func(c Check) string { return c.Credential }) {
		severalKeys := len(distinct(ofCredential, oldKey)) > 1
		for _, alike := range groupBy(ofCredential, kindAndOutcome) {
			verifiers := words.Some(distinct(alike, func(c Check) string { return c.Verifier }))
			if keys := distinct(alike, oldKey); severalKeys && len(keys) > 0 {
				verifiers += ", for " + words.Some(keys)
			}
			if details := distinct(alike, func(c Check) string { return c.Detail }); len(details) > 0 {
				verifiers += fmt.Sprintf(" (%d)", notes.number(words.Some(details)))
			}
			t.add(alike[0].Credential, shout(alike[0].Old, Accepted), shout(alike[0].New, Refused), verifiers)
		}
	}
	p.table(t)
	for i, note := range notes {
		p.paragraph(text.Normal, fmt.Sprintf("(%d) %s", i+1, note))
	}
	p.paragraph(verdict(checks))
}

type footnotes []string

// number counts from 1, and adds a note that is new.
func (f *footnotes) number(note string) int {
	if !slices.Contains(*f, note) {
		*f = append(*f, note)
	}
	return slices.Index(*f, note) + 1
}

// kindAndOutcome takes a verifier's first word, such as kubelet, for its kind.
func kindAndOutcome(c Check) Check {
	kind, _, _ := strings.Cut(c.Verifier, " ")
	return Check{Verifier: kind, Old: c.Old, New: c.New}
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
