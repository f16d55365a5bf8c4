package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/exit"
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

// judge returns what is near its end or too old, and the error if a limit was passed.
func (l Limits) judge(inspection report.Inspection) ([]report.Finding, error) {
	within := l.FailWithin
	if within == 0 {
		within = warnWithin
	}
	var ending, old, unread []report.Subject
	checkEnd := func(name string, expires time.Time) {
		if left := expires.Sub(inspection.At); !expires.IsZero() && left <= within {
			ending = append(ending, report.Subject{Name: name, Reason: endText(expires, left)})
		}
	}
	for _, credential := range inspection.Credentials {
		if !credential.Rotatable || credential.State == distrusted {
			continue
		}
		name := credential.Name
		if credential.State == trusted {
			name += " key " + credential.KeyID
		}
		checkEnd(name, credential.ExpiresAt)
		if age := inspection.At.Sub(credential.CreatedAt); l.MaxAge > 0 && !credential.CreatedAt.IsZero() && age > l.MaxAge {
			old = append(old, report.Subject{Name: name, Reason: text.Span(age) + " old"})
		}
	}
	for _, server := range inspection.Servers {
		checkEnd("API server "+server.Name, server.ExpiresAt)
		if server.Error != "" {
			unread = append(unread, report.Subject{Name: server.Name, Reason: server.Error})
		}
	}

	var findings []report.Finding
	// An expired certificate is one reason for a server not to answer, so silence cannot pass.
	blind := len(unread) == len(inspection.Servers)
	if blind || len(unread) > 0 {
		finding := report.Finding{
			Message: "the certificate of " + words.Count(len(unread), "API server") + " could not be read", Subjects: unread,
			Hint: "check that this machine reaches the API; --context chooses its address",
		}
		if blind {
			finding.Blocks, finding.Message = l.FailWithin > 0, "no API server's certificate could be read"
		}
		findings = append(findings, finding)
	}
	if len(ending) > 0 {
		findings = append(findings, report.Finding{
			Blocks: l.FailWithin > 0, Subjects: ending,
			Message: fmt.Sprintf("%s with less than %s left", words.Count(len(ending), "certificate"), text.Span(within)),
			Hint:    "`rotator rotate` plans a rotation; `--only leaf-certs` renews machines' certificates alone, and an expired CA needs `--strategy emergency`",
		})
	}
	if len(old) > 0 {
		findings = append(findings, report.Finding{
			Blocks: true, Subjects: old, Hint: "`rotator rotate` plans a rotation",
			Message: fmt.Sprintf("%s older than %s", words.Count(len(old), "credential"), text.Span(l.MaxAge)),
		})
	}
	return findings, refusal(findings)
}

func endText(expires time.Time, left time.Duration) string {
	if left < 0 {
		return fmt.Sprintf("expired on %s, %s ago", expires.UTC().Format(time.DateOnly), text.Span(left))
	}
	return fmt.Sprintf("expires on %s, in %s", expires.UTC().Format(time.DateOnly), text.Span(left))
}

func refusal(findings []report.Finding) error {
	blocking := slices.DeleteFunc(slices.Clone(findings), func(finding report.Finding) bool { return !finding.Blocks })
	if len(blocking) == 0 {
		return nil
	}
	messages := words.Map(blocking, func(finding report.Finding) string { return finding.Message })
	return exit.Refused.Errorf("%s", strings.Join(messages, "; ")).WithHint("%s", blocking[0].Hint)
}
