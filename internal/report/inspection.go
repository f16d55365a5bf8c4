package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"rotator/internal/text"
)

// Inspection is the result of `rotator inspect`.
type Inspection struct {
	Header
	At          time.Time   `json:"at"`
	NextExpiry  *Lifetime   `json:"nextExpiry,omitempty"`
	Rotation    Standing    `json:"rotation,omitzero"` // the latest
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
	// Estimated means that ExpiresAt is the earliest possible, and was not read.
	Estimated bool   `json:"estimated,omitzero"`
	Note      string `json:"note,omitempty"`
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
	d.lead(p)
	credentials := table{columns: []string{"credential", "state", "age", "expires", "signed by"}, whole: true}
	ids := table{columns: []string{"credential", "state", "ID"}, whole: true}
	var notes []string
	for _, credential := range d.Credentials {
		if credential.Note != "" {
			notes = append(notes, credential.Name+": "+credential.Note)
		}
		credentials.add(credential.Name, credential.State, age(credential.CreatedAt, d.At), expiry(credential.ExpiresAt, credential.Estimated, d.At), credential.Signer)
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
		servers.add(server.Name, expiry(server.ExpiresAt, false, d.At), cmp.Or(server.SignerID, "unproven"))
	}
	tableSection(p, "Certificates that API servers present", servers)
	notRotatedSection(p, d.NotRotated)
	findingSection(p, d.Findings)
}

// lead says first what an operator came to learn.
func (d Inspection) lead(p page) {
	if next := d.NextExpiry; next != nil {
		tone := text.Normal
		if next.ExpiresAt.Before(d.At) {
			tone = text.Bad
		}
		p.paragraph(tone, "Next expiry: "+next.Name+" "+next.End(d.At)+".")
	}
	if r := d.Rotation; r.Condition.Unfinished() {
		p.paragraph(text.Caution, fmt.Sprintf("The rotation %s, begun on %s, is unfinished: %s. `rotator status` says more.", r.RotationID, day(r.StartedAt), r))
	}
}
