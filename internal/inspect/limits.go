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
	live := slices.DeleteFunc(slices.Clone(inspection.Credentials), func(credential report.Inspected) bool {
		return !credential.Rotatable || credential.State == report.KeyDistrusted
	})
	findings := slices.Concat(l.silent(inspection.Servers), l.ending(live, inspection.Servers, inspection.At), l.tooOld(live, inspection.At))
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

func (l Limits) ending(credentials []report.Inspected, servers []report.Server, now time.Time) []report.Finding {
	within := cmp.Or(l.FailWithin, warnWithin)
	var ending []report.Subject
	check := func(name string, expires time.Time) {
		if left := expires.Sub(now); !expires.IsZero() && left <= within {
			ending = append(ending, report.Subject{Name: name, Reason: endText(expires, left)})
		}
	}
	for _, credential := range credentials {
		check(nameOf(credential), credential.ExpiresAt)
	}
	for _, server := range servers {
		check("API server "+server.Name, server.ExpiresAt)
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

func (l Limits) tooOld(credentials []report.Inspected, now time.Time) []report.Finding {
	var old []report.Subject
	for _, credential := range credentials {
		if age := now.Sub(credential.CreatedAt); !credential.CreatedAt.IsZero() && age > l.MaxAge {
			old = append(old, report.Subject{Name: nameOf(credential), Reason: text.Span(age) + " old"})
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

// nameOf lets the signing key stand for its keyset.
func nameOf(credential report.Inspected) string {
	if credential.State == report.KeyTrusted {
		return credential.Name + " key " + credential.KeyID
	}
	return credential.Name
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
	return fault.Refused.Errorf("%s", strings.Join(messages, "; ")).WithHint("%s", blocking[0].Hint)
}
