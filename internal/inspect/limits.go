package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/text"
	"rotator/internal/words"
)

// warnWithin is when an expiry is pointed out although no limit was given.
const warnWithin = 90 * text.Day

// Limits make an inspection fail. Zero means no limit.
type Limits struct {
	FailWithin time.Duration
	MaxAge     time.Duration
}

// judge returns what is near its end or too old, and an error if a limit is exceeded.
func (l Limits) judge(inspection report.Inspection) ([]report.Finding, error) {
	lifetimes := LifetimesIn(inspection)
	findings := slices.Concat(l.silent(inspection.Servers), l.ending(lifetimes, inspection.At), l.tooOld(lifetimes, inspection.At))
	return findings, refusal(findings)
}

func (l Limits) silent(servers []report.Server) []report.Finding {
	finding := report.Finding{Hint: "check that this machine reaches the API; --context chooses its address"}
	for _, server := range servers {
		if server.Error != "" {
			finding.Subjects = append(finding.Subjects, report.Subject{Name: server.Name, Reason: server.Error})
		}
	}
	switch len(finding.Subjects) {
	case len(servers):
		// An expired certificate is one reason for a server not to answer, so silence cannot pass.
		finding.Blocks, finding.Message = l.FailWithin > 0, "no API server's certificate could be read"
	case 0:
		return nil
	default:
		finding.Message = "the certificate of " + words.Count(len(finding.Subjects), "API server") + " could not be read"
	}
	return []report.Finding{finding}
}

// Exceeded says which lifetimes end within FailWithin or are older than MaxAge. Each finding blocks.
func (l Limits) Exceeded(lifetimes []report.Lifetime, now time.Time) []report.Finding {
	return blocking(slices.Concat(l.ending(lifetimes, now), l.tooOld(lifetimes, now)))
}

func (l Limits) ending(lifetimes []report.Lifetime, now time.Time) []report.Finding {
	within := cmp.Or(l.FailWithin, warnWithin)
	var ending []report.Subject
	for _, lifetime := range lifetimes {
		if !lifetime.ExpiresAt.IsZero() && lifetime.ExpiresAt.Sub(now) <= within {
			ending = append(ending, report.Subject{Name: lifetime.Name, Reason: lifetime.End(now)})
		}
	}
	if len(ending) == 0 {
		return nil
	}
	return []report.Finding{{
		Blocks: l.FailWithin > 0, Subjects: ending,
		Message: fmt.Sprintf("%s with less than %s left", words.Count(len(ending), "certificate"), text.Span(within)),
		Hint:    "`rotator rotate` plans a rotation; `--only leaf-certs` renews machines' certificates alone, and an expired CA needs `--strategy emergency`",
	}}
}

func (l Limits) tooOld(lifetimes []report.Lifetime, now time.Time) []report.Finding {
	var old []report.Subject
	for _, lifetime := range lifetimes {
		if age := now.Sub(lifetime.CreatedAt); !lifetime.CreatedAt.IsZero() && age > l.MaxAge {
			old = append(old, report.Subject{Name: lifetime.Name, Reason: text.Span(age) + " old"})
		}
	}
	if l.MaxAge == 0 || len(old) == 0 {
		return nil
	}
	return []report.Finding{{
		Blocks: true, Subjects: old, Hint: "`rotator rotate` plans a rotation",
		Message: fmt.Sprintf("%s older than %s", words.Count(len(old), "credential"), text.Span(l.MaxAge)),
	}}
}

func blocking(findings []report.Finding) []report.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(finding report.Finding) bool { return !finding.Blocks })
}

func refusal(findings []report.Finding) error {
	findings = blocking(findings)
	if len(findings) == 0 {
		return nil
	}
	messages := words.Map(findings, func(finding report.Finding) string { return finding.Message })
	return fault.Refused.Errorf("%s", strings.Join(messages, "; ")).WithHint("%s", findings[0].Hint)
}
