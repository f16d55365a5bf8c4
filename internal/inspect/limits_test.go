package inspect

import (
	"slices"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/text"
)

func TestLimits(t *testing.T) {
	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	in := func(days int) time.Time { return now.AddDate(0, 0, days) }
	key := func(state string, made, expires int) []report.Inspected {
		return []report.Inspected{{Name: "kubernetes-ca", KeyID: "7", State: state, Rotatable: true, CreatedAt: in(made), ExpiresAt: in(expires)}}
	}
	sound := []report.Server{{Name: "a", ExpiresAt: in(400)}}
	silent := report.Server{Name: "b", Error: "timed out"}
	both := Limits{FailWithin: 90 * text.Day, MaxAge: text.Year}

	for name, c := range map[string]struct {
		limits      Limits
		credentials []report.Inspected
		servers     []report.Server
		named       []string
		fails       bool
	}{
		"just inside both limits":     {both, key(report.KeySigning, -365, 91), sound, nil, false},
		"near its end":                {both, key(report.KeySigning, -1, 89), sound, []string{"kubernetes-ca"}, true},
		"expired":                     {both, key(report.KeySigning, -1, -1), sound, []string{"kubernetes-ca"}, true},
		"too old":                     {both, key(report.KeySigning, -366, 900), sound, []string{"kubernetes-ca"}, true},
		"old and still trusted":       {both, key(report.KeyTrusted, -366, 900), sound, []string{"kubernetes-ca key 7"}, true},
		"distrusted":                  {both, key(report.KeyDistrusted, -4000, -1), sound, nil, false},
		"a leftover keyset":           {both, []report.Inspected{{Name: "ca", State: report.KeySigning, ExpiresAt: in(-1)}}, sound, nil, false},
		"tokens never expire":         {both, []report.Inspected{{Name: "tokens", State: report.InUse, Rotatable: true, CreatedAt: in(-1)}}, sound, nil, false},
		"no limit only warns":         {Limits{}, key(report.KeySigning, -4000, 5), sound, []string{"kubernetes-ca"}, false},
		"a server near its end":       {both, nil, []report.Server{{Name: "a", ExpiresAt: in(5)}}, []string{"API server a"}, true},
		"one silent server warns":     {both, nil, []report.Server{sound[0], silent}, []string{"b"}, false},
		"all servers silent":          {both, nil, []report.Server{silent}, []string{"b"}, true},
		"no server":                   {both, nil, nil, nil, true},
		"silent, and only age counts": {Limits{MaxAge: text.Year}, nil, []report.Server{silent}, []string{"b"}, false},
	} {
		findings, err := c.limits.judge(report.Inspection{At: now, Credentials: c.credentials, Servers: c.servers})
		var named []string
		for _, finding := range findings {
			for _, subject := range finding.Subjects {
				named = append(named, subject.Name)
			}
		}
		if !slices.Equal(named, c.named) || (fault.KindOf(err) == fault.Refused) != c.fails {
			t.Errorf("%s: named %q, error %v", name, named, err)
		}
	}
}
