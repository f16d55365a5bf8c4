package rotation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

const subjectsInAnError = 10

// finding is something that preflight or a gate noticed.
type finding struct {
	report.Finding
	isMendable    bool // the previous phase's steps would mend it
	isTransient   bool // it may clear by itself within seconds
	isCommonCause bool // it stands as long as any of its kind does
	isAccepted    bool // the operator passed the override for it
}

// blocker makes a finding that stops the run. Scripts rely on its code, which docs/findings.md lists.
func blocker(code, hint, format string, args ...any) finding {
	return finding{Finding: report.Finding{Code: code, Blocks: true, Message: fmt.Sprintf(format, args...), Hint: hint}}
}

func warning(code, hint, format string, args ...any) finding {
	f := blocker(code, hint, format, args...)
	f.Blocks = false
	return f
}

// failure turns an error into a finding, so that the other checks still run.
func failure(what string, err error) finding {
	return blocker("unreadable", remedy(err, "mend that"), "%s: %v", what, err)
}

// remedy is an error's hint without the ending that a refusal adds itself.
func remedy(err error, otherwise string) string {
	return cmp.Or(strings.TrimSuffix(fault.HintOf(err), ", then run the same command again"), otherwise)
}

// unless makes a finding a warning when an override is set.
func (f finding) unless(overridden bool) finding {
	f.Blocks, f.isAccepted = f.Blocks && !overridden, f.isAccepted || overridden
	return f
}

// in names the phase that a finding will stop or hurt. Without one it is the run's first.
func (f finding) in(phase phases.Name) finding {
	f.Phase = string(phase)
	return f
}

// about returns the finding with its subjects, or nothing if there are none.
func (f finding) about(subjects []report.Subject) []finding {
	if len(subjects) == 0 {
		return nil
	}
	f.Subjects = subjects
	return []finding{f}
}

// mendable has a gate repeat the previous phase once before it closes on the finding.
func (f finding) mendable() finding {
	f.isMendable = true
	return f
}

// transient gives the finding a while to clear before a gate closes on it.
func (f finding) transient() finding {
	f.isTransient = true
	return f
}

func (f finding) Error() string {
	var text strings.Builder
	text.WriteString(f.Message)
	shown := f.Subjects[:min(len(f.Subjects), subjectsInAnError)]
	width := 0
	for _, subject := range shown {
		width = max(width, len(subject.Name))
	}
	for _, subject := range shown {
		fmt.Fprintf(&text, "\n  %-*s   %s", width, subject.Name, subject.Reason)
	}
	if more := len(f.Subjects) - len(shown); more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}

func blocking(findings []finding) []finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return !f.Blocks })
}

// refusal is one error for all blocking findings, or nil.
func refusal(action string, findings []finding) error {
	blockers := blocking(findings)
	switch len(blockers) {
	case 0:
		return nil
	case 1:
		return fault.Refused.Errorf("cannot %s: %w", action, blockers[0]).WithHint("%s, then run it again", blockers[0].Hint)
	}
	all := &multierror.Error{ErrorFormat: listWithHints}
	for _, f := range blockers {
		all = multierror.Append(all, f)
	}
	return fault.Refused.Errorf("cannot %s, for %d reasons:%w", action, len(blockers), all).WithHint("mend these, then run it again")
}

func listWithHints(findings []error) string {
	var text strings.Builder
	for _, err := range findings {
		f, _ := errors.AsType[finding](err)
		fmt.Fprintf(&text, "\n- %s\n    next: %s", strings.ReplaceAll(f.Error(), "\n", "\n  "), f.Hint)
	}
	return text.String()
}

func (r *Run) warn(findings []finding) {
	for _, f := range findings {
		if !f.Blocks {
			r.edges.Progress.Warn(f.Error())
		}
	}
}
