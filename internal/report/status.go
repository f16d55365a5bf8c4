package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

func (d Status) layOut(p page) {
	if d.State == NeverRotated {
		p.title("No rotation of " + d.Cluster + " is on record")
		p.paragraph(text.Normal, "`rotator inspect` lists its credentials, and `rotator rotate` shows a plan.")
		d.Pause.layOut(p)
		return
	}
	d.summarize(p)
	d.present(p)
	d.Pause.layOut(p)
	credentialSection(p, d.Credentials)
	if spans := d.spans(); len(spans) > 0 {
		p.heading("Timeline")
		p.timeline(spans)
	}
	d.runSections(p)
	replacedSection(p, d.Replaced)
	evictionSection(p, d.Evictions)
	listSection(p, "This record lacks", d.Gaps)
	if len(d.Tokens) > words.ShownInAList {
		p.appendix("Every token Secret", table{columns: []string{"token Secrets"}, rows: [][]string{{strings.Join(d.Tokens, " ")}}})
	}
	if len(d.Detached) > 0 {
		p.heading("Detached instances")
		p.paragraph(text.Caution, "These still run, and cost money, outside their groups until the rotation goes on: "+words.Some(d.Detached))
	}
	if len(d.Proof) > 0 {
		p.heading("Proof")
		proofTable(p, d.Proof)
	}
	for _, plan := range d.Plans {
		plan.layOut(p)
	}
	if d.over() {
		notRotatedSection(p, d.NotRotated)
	}
	listSection(p, "Still exposed by a leak of the state store", d.Exposed)
	p.paragraph(text.Strong, d.conclusion())
}

func (d EarlierPlan) layOut(p page) {
	p.heading("An earlier plan")
	facts := []fact{
		{"Rotation", d.RotationID},
		{"Plan ID", d.PlanID},
		{"Strategy", joined(", ", d.Strategy, when(d.Rollback, "in reverse (a rollback)"))},
		{"Of", words.Some(d.Credentials)},
		{"Archive", d.Archive},
		{"Finished", moment(d.FinishedAt)},
		{"Replaced", moment(d.ReplacedAt)},
	}
	if len(d.Proof) > 0 {
		_, summary := verdict(d.Proof)
		facts = append(facts, fact{"Its proof", summary})
	}
	p.facts(facts)
}

// Brief is for the end of a run, whose progress is still on the screen. Only a finished rotation is shown in full.
func (d Status) Brief() Document {
	if d.over() || d.State == NeverRotated {
		return d
	}
	return briefStatus{d}
}

type briefStatus struct{ Status }

func (d briefStatus) layOut(p page) {
	d.summarize(p)
	p.paragraph(text.Strong, d.conclusion())
}

func (d Status) summarize(p page) {
	p.title(fmt.Sprintf("Rotation of %s: %s", d.Cluster, cmp.Or(d.Condition, Condition(d.State))))
	p.facts([]fact{
		{"Rotation", d.RotationID},
		{"Reason", d.Reason},
		{"Plan ID", d.PlanID},
		{"Strategy", joined(", ", d.Strategy, when(d.Escalated, "escalated from graceful"), when(d.Rollback, "in reverse (a rollback)"))},
		{"Started", moment(d.StartedAt)},
		{"Finished", moment(d.FinishedAt)},
		{"Run now by", d.LeaseHolder},
		{"Done", d.phasesThatAre(PhaseDone)},
		{"Begun", d.phasesThatAre(PhaseStarted)},
		{"To come", d.phasesThatAre(PhasePending)},
		{"Replaced", when(len(d.Replaced) > 0, words.Count(len(d.Replaced), "machine"))},
		{"Restarted", when(d.Pods > 0, words.Count(d.Pods, "pod"))},
		{"Evicted in all", when(d.Evicted > 0, words.Count(d.Evicted, "pod")+when(d.Evictions == nil, ", which `rotator status"+when(d.Superseded, " --id "+d.RotationID)+" --evictions` lists"))},
		{"Reissued", when(len(d.Tokens) > 0, words.Count(len(d.Tokens), "token Secret")+": "+words.Some(d.Tokens))},
	})
}

func (d Status) phasesThatAre(state string) string {
	return joined(", ", words.Map(d.Phases, func(phase Phase) string { return when(phase.State == state, phase.Name) })...)
}

func (d Status) over() bool { return d.State == Finished || d.State == RolledBack }

func (d Status) conclusion() string {
	command := either(d.Rollback, "rollback", "rotate")
	switch {
	case d.Superseded:
		return "A later rotation has followed this one. The keys are shown in the state that they are in today."
	case d.State == Running:
		return "A run is at work" + when(d.NextPhase != "", " on "+d.NextPhase) + "."
	case !d.over() && d.Pause != nil && !d.Rollback && d.Strategy == "graceful":
		return "Not finished, and paused."
	case !d.over():
		return fmt.Sprintf("Not finished. `rotator %s --yes` goes on%s.", command, when(d.NextPhase != "", " with "+d.NextPhase))
	}
	ended := either(d.State == RolledBack, "Rolled back.", "Finished.")
	if slices.ContainsFunc(d.Credentials, func(c Credential) bool { return c.Name == "kubernetes-ca" }) {
		return ended + " A kubeconfig with a distrusted CA no longer works: `rotator kubeconfig --help` shows what to hand out."
	}
	return ended
}

// spans ends an unfinished phase at the last moment known to belong to it.
func (d Status) spans() []span {
	var spans []span
	for i, phase := range slices.Concat(d.Earlier, d.Phases) {
		if phase.StartedAt.IsZero() {
			continue
		}
		earlier := i < len(d.Earlier)
		s := span{name: phase.Name + when(earlier, " (earlier)"), start: phase.StartedAt, end: phase.FinishedAt, unfinished: phase.FinishedAt.IsZero()}
		if s.unfinished && !earlier {
			s.end = d.lastSign()
		}
		if s.end.Before(s.start) {
			s.end = s.start
		}
		spans = append(spans, s)
	}
	return spans
}

func (d Status) lastSign() time.Time {
	signs := []time.Time{d.StartedAt, d.AdvancedAt}
	for _, run := range d.Runs {
		signs = append(signs, run.StartedAt, run.EndedAt)
	}
	for _, replacement := range d.Replaced {
		signs = append(signs, replacement.At)
	}
	return slices.MaxFunc(signs, time.Time.Compare)
}

// replacedSection gives a row to each phase and group. If that leaves a machine unnamed, an appendix names all.
func replacedSection(p page, replaced []Replacement) {
	columns := []string{"phase", "group", "count", "instances"}
	short, full := table{columns: columns}, table{columns: columns, whole: true}
	shortened := false
	for _, alike := range groupBy(replaced, func(r Replacement) Replacement { return Replacement{Phase: r.Phase, Group: r.Group} }) {
		ids := words.Map(alike, func(r Replacement) string { return r.Instance })
		short.add(alike[0].Phase, alike[0].Group, strconv.Itoa(len(ids)), words.Some(ids))
		full.add(alike[0].Phase, alike[0].Group, strconv.Itoa(len(ids)), strings.Join(ids, " "))
		shortened = shortened || len(ids) > words.ShownInAList
	}
	tableSection(p, fmt.Sprintf("Machines replaced (%d)", len(replaced)), short)
	if shortened || len(short.rows) > markdownRows {
		p.appendix("Every machine", full)
	}
}
