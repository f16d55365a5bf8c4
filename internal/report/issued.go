package report

import (
	"strings"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

// Issued is the result of `rotator kubeconfig --issued`.
type Issued struct {
	Header
	Kubeconfigs []Kubeconfig `json:"kubeconfigs"`
	Notes       []string     `json:"notes"`
}

// NewIssued returns a result with no kubeconfig yet.
func NewIssued(cluster string) Issued {
	return Issued{Header: Header{Version: Version, Kind: "issued", Cluster: cluster}}
}

// Kubeconfig is one that rotator printed with a credential in it.
type Kubeconfig struct {
	User         string    `json:"user"`
	Groups       []string  `json:"groups"`
	IssuedBy     string    `json:"issuedBy"`
	IssuedAt     time.Time `json:"issuedAt"`
	ExpiresAt    time.Time `json:"expiresAt"`
	Credential   string    `json:"credential"` // the keyset that signed it
	KeyID        string    `json:"keyId"`
	CredentialID string    `json:"credentialId,omitempty"` // as an audit log names it
	State        Validity  `json:"state"`
	BreaksAt     string    `json:"breaksAt,omitempty"` // a phase of the rotation under way
}

// Validity is whether API servers accept a kubeconfig's credential.
type Validity string

// The states of a kubeconfig.
const (
	Valid   Validity = "valid"
	Expired Validity = "expired"
	Revoked Validity = "revoked" // its key is distrusted
)

func (d Issued) layOut(p page) {
	p.title("Kubeconfigs issued for " + d.Cluster)
	t := table{columns: []string{"user", "state", "detail"}, whole: true}
	valid := 0
	for _, k := range d.Kubeconfigs {
		t.add(k.User, string(k.State), joined("; ", when(k.BreaksAt != "", "breaks at "+k.BreaksAt), when(len(k.Groups) > 0, "in "+strings.Join(k.Groups, ", ")),
			"until "+moment(k.ExpiresAt), "issued "+moment(k.IssuedAt)+" by "+k.IssuedBy))
		if k.State == Valid {
			valid++
		}
	}
	if len(t.rows) > 0 {
		p.table(t)
	}
	p.paragraph(text.Good, words.Count(len(d.Kubeconfigs), "kubeconfig")+" on record, with "+words.Count(valid, "valid credential")+".")
	listSection(p, "Notes", d.Notes)
}
