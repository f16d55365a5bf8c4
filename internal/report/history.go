package report

import (
	"cmp"
	"strconv"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

// History is the result of `rotator history`.
type History struct {
	Header
	Rotations []Rotation `json:"rotations"` // the latest first
}

// Rotation is one of a History. If its record cannot be read it has only an Error and, unless it is the latest, its ID.
type Rotation struct {
	ID          string    `json:"rotationId"`
	Condition   Condition `json:"condition,omitempty"`
	Strategy    string    `json:"strategy,omitempty"`
	Credentials []string  `json:"credentials"`
	Reason      string    `json:"reason,omitempty"`
	Who         string    `json:"who,omitempty"` // began it
	Caller      string    `json:"awsCaller,omitempty"`
	StartedAt   time.Time `json:"startedAt,omitzero"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
	Runs        int       `json:"runs"`
	Replaced    int       `json:"machinesReplaced"`
	Evicted     int       `json:"podsEvicted"`
	Error       string    `json:"error,omitempty"`
}

func (d History) layOut(p page) {
	if len(d.Rotations) == 0 {
		Status{Header: d.Header, State: NeverRotated}.layOut(p)
		return
	}
	p.title(words.Count(len(d.Rotations), "rotation") + " of " + d.Cluster)
	t := table{columns: []string{"rotation", "condition", "strategy", "started", "finished", "machines"}, whole: true}
	var origins, unread []string
	for _, r := range d.Rotations {
		id := cmp.Or(r.ID, "(the latest)")
		if r.Error != "" {
			t.add(id, "unreadable", "", "", "", "")
			unread = append(unread, id+": "+r.Error)
			continue
		}
		t.add(id, string(r.Condition), r.Strategy, day(r.StartedAt), day(r.FinishedAt), strconv.Itoa(r.Replaced))
		origins = append(origins, id+": "+joined("; ", r.Reason, "of "+words.Some(r.Credentials), when(r.Who != "", "begun by "+r.Who)+when(r.Caller != "", " as "+r.Caller)))
	}
	p.table(t)
	listSection(p, "Why, and by whom", origins)
	listSection(p, "Cannot be read", unread)
	p.paragraph(text.Normal, "`rotator status --id NAME` shows one in full.")
}
