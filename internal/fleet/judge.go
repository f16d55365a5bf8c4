package fleet

import (
	"cmp"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/text"
	"rotator/internal/words"
)

// Limits say when a cluster needs attention. An expired credential always does.
type Limits struct {
	FailWithin time.Duration
	MaxAge     time.Duration // zero means no limit
	StaleAfter time.Duration
}

// Judge returns the fleet, and an error unless every cluster is known to be well.
func (l Limits) Judge(rows []report.FleetRow, now time.Time) (report.Fleet, error) {
	fleet := report.Fleet{Header: report.Header{Version: report.Version, Kind: "fleet"}, At: now.UTC().Truncate(time.Second), Clusters: slices.Clone(rows)}
	var unread, unwell []string
	for i := range fleet.Clusters {
		row := &fleet.Clusters[i]
		if row.Summary != report.SummaryRead {
			unread = append(unread, cmp.Or(row.Cluster, row.Store))
		} else if row.Problems = l.problems(*row, now); len(row.Problems) > 0 {
			unwell = append(unwell, row.Cluster)
		}
	}
	const hint = "the report gives the cause for each"
	switch {
	case len(unread) > 0 && len(unwell) > 0:
		return fleet, fault.Failed.Errorf("cannot tell how it stands with %s; attention is needed for %s", words.Some(unread), words.Some(unwell)).WithHint(hint)
	case len(unread) > 0:
		return fleet, fault.Failed.Errorf("cannot tell how it stands with %s", words.Some(unread)).WithHint(hint)
	case len(unwell) > 0:
		return fleet, fault.Refused.Errorf("attention is needed for %s", words.Some(unwell)).WithHint(hint)
	}
	return fleet, nil
}

func (l Limits) problems(row report.FleetRow, now time.Time) []string {
	var problems []string
	if next := row.NextExpiry; next.ExpiresAt.Sub(now) <= l.FailWithin {
		problems = append(problems, next.Name+" "+next.End(now))
	}
	if oldest := row.Oldest; oldest != nil && l.MaxAge > 0 && now.Sub(oldest.CreatedAt) > l.MaxAge {
		problems = append(problems, oldest.Name+" is "+text.Span(now.Sub(oldest.CreatedAt))+" old")
	}
	if row.Rotation.Condition.Unplanned() {
		problems = append(problems, "the rotation "+row.Rotation.RotationID+" stands still: "+row.Rotation.String()+"; `rotator status` says why")
	}
	if age := now.Sub(row.PublishedAt); age > l.StaleAfter {
		problems = append(problems, "its summary is "+text.Span(age)+" old; `rotator inspect --publish` renews it")
	}
	return problems
}
