package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

// Fleet is the result of `rotator fleet`. Its header names no cluster.
type Fleet struct {
	Header
	At       time.Time  `json:"at"`
	Clusters []FleetRow `json:"clusters"`
}

// FleetRow is a cluster, or a state store of which no cluster can be named.
type FleetRow struct {
	Store       string       `json:"store"`
	Cluster     string       `json:"cluster,omitempty"`
	Summary     SummaryState `json:"summary"`
	PublishedAt time.Time    `json:"publishedAt,omitzero"`
	NextExpiry  *Lifetime    `json:"nextExpiry,omitempty"`
	Oldest      *Lifetime    `json:"oldest,omitempty"`
	Credentials []Lifetime   `json:"credentials"`
	Rotation    Standing     `json:"rotation,omitzero"`
	Problems    []string     `json:"problems"` // empty if it is known to be well
}

// SummaryState says whether anything is known of a cluster.
type SummaryState string

// The states of a summary.
const (
	SummaryRead       SummaryState = "read"
	SummaryMissing    SummaryState = "missing"
	SummaryUnreadable SummaryState = "unreadable"
)

func (d Fleet) layOut(p page) {
	clusters := slices.DeleteFunc(slices.Clone(d.Clusters), func(row FleetRow) bool { return row.Cluster == "" })
	p.title(fmt.Sprintf("Fleet of %s at %s", words.Count(len(clusters), "cluster"), moment(d.At)))
	var problems []string
	estimated := false
	for _, rows := range groupBy(d.Clusters, func(row FleetRow) string { return row.Store }) {
		t := table{columns: []string{"cluster", "next expiry", "oldest key", "summary", "rotation"}, whole: true}
		for _, row := range rows {
			t.add(d.cells(row)...)
			estimated = estimated || row.NextExpiry != nil && row.NextExpiry.Estimated
			for _, problem := range row.Problems {
				problems = append(problems, cmp.Or(row.Cluster, row.Store)+": "+problem)
			}
		}
		tableSection(p, rows[0].Store, t)
	}
	if estimated {
		p.paragraph(text.Faint, "A date with ~ is the earliest on which a machine's certificates can end, going by its launch.")
	}
	listSection(p, "Needs attention", problems)
}

func (d Fleet) cells(row FleetRow) []string {
	if row.Summary != SummaryRead {
		return []string{cmp.Or(row.Cluster, "(all)"), "unknown", "unknown", string(row.Summary), "unknown"}
	}
	var next, oldest string
	if l := row.NextExpiry; l != nil {
		next = expiry(l.ExpiresAt, l.Estimated, d.At)
	}
	if l := row.Oldest; l != nil {
		oldest = age(l.CreatedAt, d.At)
	}
	return []string{row.Cluster, next, oldest, age(row.PublishedAt, d.At) + " old", joined(" ", row.Rotation.String(), day(row.Rotation.FinishedAt))}
}
