package check

import (
	"fmt"
	"slices"
	"strings"

	"rotator/internal/copies"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Copies collects outgoing credentials that someone put where no rotation reaches.
// Before promotion only a lone copy of the cluster's CA matters; before distrust, all do.
type Copies struct {
	course          *intent.Course
	at              phases.Trust
	beforePromotion bool

	atPromotion, atDistrust []report.Subject
	seen                    map[report.Subject]bool // a workload's pods repeat its template
}

// NewCopies returns nil where no copy matters at this point of trust.
func NewCopies(course *intent.Course, at phases.Trust) *Copies {
	bridged := course.Direction().SparesNodes(phases.Staged)
	if at == phases.Promoted || at == phases.Staged && bridged || at == phases.Staged && !course.Reach().Any(phases.PodCA) {
		return nil
	}
	state := course.State()
	beforePromotion := at == phases.Staged || !bridged && !state.Emergency() && !state.Phases.Started(phases.Promote)
	return &Copies{course: course, at: at, beforePromotion: beforePromotion, seen: map[report.Subject]bool{}}
}

// Add takes in what the search found in one value.
func (c *Copies) Add(value kube.Value, found copies.Found) {
	note := func(subjects *[]report.Subject, what string) {
		name := fmt.Sprintf("%s %s", value.Kind, strings.TrimPrefix(value.Ref.String(), "/"))
		if subject := (report.Subject{Name: name, Reason: value.Field + " has " + what}); !c.seen[subject] {
			c.seen[subject], *subjects = true, append(*subjects, subject)
		}
	}
	verifiesAPI := func(name string) bool { return phases.ReachOf(name).Any(phases.PodCA) }
	// A CA bundle verifies a webhook, whose certificate stays at promotion.
	if i := slices.IndexFunc(found.LoneCAs, verifiesAPI); i >= 0 && c.beforePromotion && !value.CABundle {
		note(&c.atPromotion, "the outgoing "+found.LoneCAs[i]+" alone")
		found.LoneCAs = slices.Delete(found.LoneCAs, i, i+1)
	}
	switch {
	case c.at == phases.Staged:
	case len(found.LoneCAs) > 0:
		note(&c.atDistrust, "the outgoing "+found.LoneCAs[0]+" alone")
	case found.Credential != "":
		note(&c.atDistrust, found.Credential)
	}
}

// Findings says in which phase each copy would stop working.
func (c *Copies) Findings() []finding.Finding {
	copied := func(phase phases.Name, hint string, subjects []report.Subject) []finding.Finding {
		return finding.Blocker("copied-credential", hint+", or pass --abandon-copies", "%s would stop working", words.Count(len(subjects), "copied credential")).
			In(phase).Unless(c.course.Overrides.AbandonCopies).UnlessAll(byName(c.course.Overrides.Named.Copies)).About(subjects)
	}
	distrust := phases.Distrust
	if c.course.State().Emergency() {
		distrust = phases.Masters
	}
	return slices.Concat(
		copied(phases.Promote, "add the new CA to them (`rotator ca-bundle` prints both)", c.atPromotion),
		copied(distrust, "replace them", c.atDistrust),
	)
}
