package report

import (
	"fmt"
	"strings"

	"rotator/internal/text"
	"rotator/internal/words"
)

func (d Proof) layOut(p page) {
	p.title("Proof for " + d.Cluster + when(d.RotationID != "", ", rotation "+d.RotationID))
	proofTable(p, d.Checks)
}

// proofTable gives one row to verifiers of a kind that answered alike.
func proofTable(p page, checks []Check) {
	if len(checks) == 0 {
		p.paragraph(text.Caution, "There was nothing to check.")
		return
	}
	t := table{columns: []string{"credential", "old", "new", "verifier"}}
	for _, ofCredential := range groupBy(checks, func(c Check) string { return c.Credential }) {
		severalKeys := len(groupBy(ofCredential, func(c Check) string { return c.OldKey })) > 1
		for _, alike := range groupBy(ofCredential, func(c Check) Check {
			c.Verifier, _, _ = strings.Cut(c.Verifier, " ")
			c.Detail = when(c.passed(), c.Detail)
			return c
		}) {
			check := alike[0]
			verifiers := words.Some(words.Map(alike, func(c Check) string { return c.Verifier }))
			t.add(check.Credential, shout(check.Old, Accepted), shout(check.New, Refused),
				verifiers+when(severalKeys && check.OldKey != "", " (key "+check.OldKey+")")+when(check.Detail != "", ": "+check.Detail))
		}
	}
	t.whole = true
	p.table(t)
	p.paragraph(verdict(checks))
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
