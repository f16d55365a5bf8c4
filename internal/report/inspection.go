package report

import (
	"cmp"
	"slices"
	"time"

	"rotator/internal/text"
)

// Inspection is the result of `rotator inspect`.
type Inspection struct {
	Header
	At          time.Time   `json:"at"`
	Credentials []Inspected `json:"credentials"`
	Servers     []Server    `json:"servers"`
	NotRotated  []Subject   `json:"notRotated"`
	Findings    []Finding   `json:"findings"`
}

// Inspected is one key of a keyset, or a credential that has no keys.
type Inspected struct {
	Name      string    `json:"name"`
	KeyID     string    `json:"keyId,omitempty"`
	State     string    `json:"state"` // a key's state, or InUse
	Rotatable bool      `json:"rotatable"`
	Signer    string    `json:"signer,omitempty"` // SelfSigned, or the issuer's name
	CreatedAt time.Time `json:"createdAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Note      string    `json:"note,omitempty"`
}

// InUse is the State of a credential that has no keys.
const InUse = "in-use"

// SelfSigned is the Signer of a root.
const SelfSigned = "itself"

// Server is the certificate that a live server presented.
type Server struct {
	Name      string    `json:"name"`
	SignerID  string    `json:"signerKeyId,omitempty"` // a key of kubernetes-ca
	CreatedAt time.Time `json:"createdAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Error     string    `json:"error,omitempty"`
}

func (d Inspection) layOut(p page) {
	p.title("Credentials of " + d.Cluster + " at " + moment(d.At))
	credentials := table{columns: []string{"credential", "state", "age", "expires", "signed by"}, whole: true}
	ids := table{columns: []string{"credential", "state", "ID"}, whole: true}
	var notes []string
	for _, credential := range d.Credentials {
		if credential.Note != "" {
			notes = append(notes, credential.Name+": "+credential.Note)
		}
		credentials.add(credential.Name, credential.State, d.age(credential.CreatedAt), d.expiry(credential.ExpiresAt), credential.Signer)
		if credential.KeyID != "" && credential.State != KeyDistrusted {
			ids.add(credential.Name, credential.State, credential.KeyID)
		}
	}
	p.table(credentials)
	if len(notes) > 0 {
		p.list(slices.Compact(notes))
	}
	tableSection(p, "Trusted keys", ids)

	servers := table{columns: []string{"server", "expires", "signed by key"}}
	for _, server := range d.Servers {
		servers.add(server.Name, d.expiry(server.ExpiresAt), cmp.Or(server.SignerID, "unproven"))
	}
	tableSection(p, "Certificates that API servers present", servers)
	notRotatedSection(p, d.NotRotated)
	findingSection(p, d.Findings)
}

func (d Inspection) age(created time.Time) string {
	return when(!created.IsZero(), text.Span(max(0, d.At.Sub(created))))
}

func (d Inspection) expiry(expires time.Time) string {
	switch {
	case expires.IsZero():
		return ""
	case expires.Before(d.At):
		return day(expires) + " (EXPIRED)"
	}
	return day(expires) + " (" + text.Span(expires.Sub(d.At)) + ")"
}
