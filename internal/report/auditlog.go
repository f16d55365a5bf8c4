package report

import (
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

// AuditLog is what a Kubernetes audit log shows of who calls with which credential.
type AuditLog struct {
	Events  int       `json:"events"`
	From    time.Time `json:"from,omitzero"` // calls before it are not listed
	Until   time.Time `json:"until"`         // the last event
	Callers []Caller  `json:"callers"`
	// Refused got a 401, of which the log has neither the user nor the credential.
	Refused []Caller `json:"refused"`
	// Gaps say why the log does not cover the time from From until now.
	Gaps []string `json:"gaps"`
	// Limits say what else it cannot tell.
	Limits []string `json:"limits"`
}

// Caller is a user and a program that called the API. Its other fields are those of its last call.
type Caller struct {
	User         string    `json:"user,omitempty"`
	Credential   string    `json:"credential,omitempty"` // the cluster's, which vouches for it
	CredentialID string    `json:"credentialId,omitempty"`
	State        Freshness `json:"state"`
	Detail       string    `json:"detail,omitempty"`
	Agent        string    `json:"agent,omitempty"`
	Address      string    `json:"address,omitempty"`
	LastSeenAt   time.Time `json:"lastSeenAt"`
}

// widestAgent keeps a program's name and version, and drops its platform and build.
const widestAgent = 32

// Origin says with what and from where it called.
func (c Caller) Origin() string {
	return joined(" ", text.Cut(c.Agent, widestAgent), when(c.Address != "", "from "+c.Address))
}

func (l AuditLog) layOut(p page) {
	p.heading("Callers in the audit log")
	p.facts([]fact{{"Read", words.Count(l.Events, "event")}, {"Calls from", moment(l.From)}, {"Until", moment(l.Until)}})
	callers := table{columns: []string{"caller", "state", "detail"}}
	counts := map[Freshness]int{}
	for _, c := range l.Callers {
		callers.add(c.User, string(c.State), c.Detail+"; last call "+joined(", ", moment(c.LastSeenAt), c.Origin()))
		counts[c.State]++
	}
	// Those who must act come first, and none of them may be cut off.
	callers.whole = counts[Stale]+counts[Unknown] > 0
	if len(l.Callers) > 0 {
		p.table(callers)
	}
	tone, summary := summarize(words.Count(len(l.Callers), "caller"), counts)
	if len(l.Gaps) > 0 {
		tone, summary = text.Caution, summary+" There may be more: the log is not complete."
	}
	p.paragraph(tone, summary)

	refused := table{columns: []string{"program", "last call"}}
	for _, c := range l.Refused {
		refused.add(c.Origin(), moment(c.LastSeenAt))
	}
	tableSection(p, "Refused with 401, perhaps for a credential that is dead already", refused)
	listSection(p, "Missing from the log", l.Gaps)
	listSection(p, "What the log cannot tell", l.Limits)
}
