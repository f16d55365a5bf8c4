package report

import (
	"time"

	"rotator/internal/text"
)

// Pause is a `rotator pause` that has not been lifted. One that cannot be read has only a Reason.
type Pause struct {
	Who    string    `json:"who,omitempty"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at,omitzero"`
}

func (d *Pause) layOut(p page) {
	if d == nil {
		return
	}
	p.heading("Paused")
	p.facts([]fact{{"By", d.Who}, {"At", moment(d.At)}, {"Reason", d.Reason}})
	p.paragraph(text.Caution, "No graceful rotation goes on or starts until `rotator resume`.")
}
