// Package finding is what preflight or a gate noticed, and the error that such findings make.
package finding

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

const (
	subjectsInAnError = 10
	acceptedByName    = " (an override names it)"
)

// Finding is one thing that was noticed.
type Finding struct {
	report.Finding
	IsMendable    bool // the previous phase's steps would mend it
	IsTransient   bool // it may clear by itself within seconds
	IsCommonCause bool // it stands as long as any of its kind does
	IsAccepted    bool // the operator passed the override for it

	named func(report.Subject) bool
}

// Blocker makes a finding that stops the run. Scripts rely on its code, which docs/findings.md lists.
func Blocker(code, hint, format string, args ...any) Finding {
	return Finding{Finding: report.Finding{Code: code, Blocks: true, Message: fmt.Sprintf(format, args...), Hint: hint}}
}

// Warning makes a finding that stops nothing.
func Warning(code, hint, format string, args ...any) Finding {
	return Blocker(code, hint, format, args...).BlockingIf(false)
}

// Failure turns an error into a finding, so that the other checks still run.
func Failure(what string, err error) Finding {
	return Blocker("unreadable", Remedy(err, "mend that"), "%s: %v", what, err)
}

// Remedy is an error's hint without the ending that a refusal adds itself.
func Remedy(err error, otherwise string) string {
	return cmp.Or(strings.TrimSuffix(fault.HintOf(err), ", then run the same command again"), otherwise)
}

// Unless makes a finding a warning when an override is set.
func (f Finding) Unless(overridden bool) Finding {
	f.Blocks, f.IsAccepted = f.Blocks && !overridden, f.IsAccepted || overridden
	return f
}

// UnlessAll is for an override that names its objects. It accepts the finding once that covers every subject.
func (f Finding) UnlessAll(named func(report.Subject) bool) Finding {
	f.named = named
	return f
}

// BlockingIf makes a finding a warning where it need not stop the run. Unlike Unless, it leaves it to --strict.
func (f Finding) BlockingIf(blocks bool) Finding {
	f.Blocks = f.Blocks && blocks
	return f
}

// In names the phase that a finding will stop or hurt. Without one it is the run's first.
func (f Finding) In(phase phases.Name) Finding {
	f.Phase = string(phase)
	return f
}

// About returns the finding with its subjects, or nothing if there are none.
func (f Finding) About(subjects []report.Subject) []Finding {
	if len(subjects) == 0 {
		return nil
	}
	f.Subjects = subjects
	if f.named == nil {
		return f.Alone()
	}
	var standing, accepted []report.Subject
	for _, subject := range subjects {
		if f.named(subject) {
			subject.Reason = strings.TrimSuffix(subject.Reason, acceptedByName) + acceptedByName
			accepted = append(accepted, subject)
		} else {
			standing = append(standing, subject)
		}
	}
	f.Subjects = append(standing, accepted...) // an error shows only the first
	return f.Unless(len(standing) == 0).Alone()
}

// Alone returns a finding that has no subjects.
func (f Finding) Alone() []Finding { return []Finding{f} }

// Mendable has a gate repeat the previous phase once before it closes on the finding.
func (f Finding) Mendable() Finding {
	f.IsMendable = true
	return f
}

// Transient gives the finding a while to clear before a gate closes on it.
func (f Finding) Transient() Finding {
	f.IsTransient = true
	return f
}

func (f Finding) Error() string {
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

// Blocking returns the findings that stop the run.
func Blocking(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !f.Blocks })
}

// Refusal is one error for all blocking findings, or nil.
func Refusal(action string, findings []Finding) error {
	blockers := Blocking(findings)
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
		f, _ := errors.AsType[Finding](err)
		fmt.Fprintf(&text, "\n- %s\n    next: %s", strings.ReplaceAll(f.Error(), "\n", "\n  "), f.Hint)
	}
	return text.String()
}

// Warn tells of each finding that stops nothing.
func Warn(to interface{ Warn(message string) }, findings []Finding) {
	for _, f := range findings {
		if !f.Blocks {
			to.Warn(f.Error())
		}
	}
}
