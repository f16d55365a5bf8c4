package intent

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/window"
	"rotator/internal/words"
)

// An approval's ID is the plan's, a digest of the pace and one of the overrides. So a refusal can say which differs.
var approvalID = regexp.MustCompile(`^[0-9a-f]{12}(-[0-9a-f]{12}){2}$`)

// ParseApproval takes an approval's ID in either letter case.
func ParseApproval(typed string) (string, error) {
	id := strings.ToLower(typed)
	if !approvalID.MatchString(id) {
		return "", errors.New("an approval has three parts, as the dry run prints it; the first alone is the value of --plan-id")
	}
	return id, nil
}

// Terms is what an approval of this course binds. Defaults are filled in, so that typing one changes nothing.
func (c *Course) Terms() report.Approval {
	pace, planID := c.Pace(), c.State().PlanID
	terms := report.Approval{Overrides: c.Overrides.Flags(), Pace: []string{
		"--max-surge=" + pace.MaxSurge.String(),
		"--max-unavailable=" + pace.MaxUnavailable.String(),
		"--master-interval=" + pace.MasterInterval.String(),
		"--node-interval=" + pace.NodeInterval.String(),
		"--wait-timeout=" + pace.Patience.String(),
		"--balancer-delay=" + c.BalancerLag().String(),
	}}
	if c.WaitForJobs != nil { // with which gates wait too, so no value is its default
		terms.Pace = append(terms.Pace, "--wait-for-jobs="+c.WaitForJobs.String())
	}
	if c.NodeRolls > 1 {
		terms.Pace = append(terms.Pace, fmt.Sprint("--node-rolls=", c.NodeRolls))
	}
	windows := words.Map(c.Windows, func(w window.Window) string { return fmt.Sprintf("--window='%s'", w) })
	terms.Pace = append(terms.Pace, slices.Compact(slices.Sorted(slices.Values(windows)))...)
	if c.Soak > 0 {
		terms.Pace = append(terms.Pace, "--soak="+c.Soak.String())
	}
	terms.ID = fmt.Sprintf("%s-%s-%s", planID, checkpoint.Digest(planID, strings.Join(terms.Pace, " ")), checkpoint.Digest(planID, strings.Join(terms.Overrides, " ")))
	return terms
}

func (r *resolver) checkApproval() error {
	// A retried job of an earlier rotation is idle, and has nothing to do with the latest plan.
	if r.Approval == "" || r.Kind == Idle {
		return nil
	}
	terms := r.Terms()
	approved, present := strings.Split(r.Approval, "-"), strings.Split(terms.ID, "-")
	var differences []string
	switch {
	case r.Approval == terms.ID:
		return nil
	case approved[0] != present[0] || len(approved) != len(present):
		differences = append(differences, fmt.Sprintf("the plan is now %s, so its cluster, strategy, credentials or starting keys differ", present[0]))
	default:
		if approved[1] != present[1] {
			differences = append(differences, "the pace differs, and is now "+strings.Join(terms.Pace, " "))
		}
		if approved[2] != present[2] {
			differences = append(differences, "the overrides differ, and are now "+cmp.Or(strings.Join(terms.Overrides, " "), "none"))
		}
	}
	return fault.Refused.Errorf("the approval %s is not for this command: %s", r.Approval, strings.Join(differences, "; ")).
		WithHint("pass the flags that the approved dry run lists, or have a new one approved")
}
