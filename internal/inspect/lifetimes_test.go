package inspect

import (
	"testing"
	"time"

	"rotator/internal/report"
	"rotator/internal/text"
	"rotator/pkg/cloud"
)

func TestTheNextExpiryCountsMachines(t *testing.T) {
	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	in := func(days int) time.Time { return now.AddDate(0, 0, days) }
	machine := func(id string, launched int) cloud.Instance { return cloud.Instance{ID: id, LaunchedAt: in(launched)} }
	keys := []report.Inspected{
		{Name: "kubernetes-ca", State: report.KeySigning, Rotatable: true, ExpiresAt: in(300)},
		{Name: "kubernetes-ca", State: report.KeyDistrusted, Rotatable: true, ExpiresAt: in(1)},
		{Name: "tokens", State: report.InUse, Rotatable: true},
	}
	for name, c := range map[string]struct {
		machines []cloud.Instance
		servers  []report.Server
		want     string
		due      bool
	}{
		"young machines":         {[]cloud.Instance{machine("node", -1)}, nil, "kubernetes-ca expires on 2027-12-26, in 300d", false},
		"an old node":            {[]cloud.Instance{machine("master", -1), machine("node", -400)}, []report.Server{{Name: "master", ExpiresAt: in(460)}}, "leaf-certs expires on 2027-04-25 at the earliest, in 55d", true},
		"a node past its time":   {[]cloud.Instance{machine("node", -460)}, nil, "leaf-certs may have expired as early as 2027-02-24, 5d ago", true},
		"a master that was read": {[]cloud.Instance{machine("master", -400)}, []report.Server{{Name: "master", ExpiresAt: in(80)}}, "leaf-certs expires on 2027-05-20, in 80d", false},
		"a silent master":        {[]cloud.Instance{machine("master", -400)}, []report.Server{{Name: "master", Error: "timed out"}}, "leaf-certs expires on 2027-04-25 at the earliest, in 55d", true},
		"behind a balancer":      {[]cloud.Instance{machine("master", -1)}, []report.Server{{Name: "1", ExpiresAt: in(-3)}}, "API server 1 expired on 2027-02-26, 3d ago", true},
	} {
		lifetimes := LifetimesIn(report.Inspection{Credentials: append(leafCerts(c.machines, c.servers), keys...), Servers: c.servers})
		next := report.NextToExpire(lifetimes)
		if got := next.Name + " " + next.End(now); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if findings := (Limits{FailWithin: 60 * text.Day}).Exceeded(lifetimes, now); len(findings) > 0 != c.due {
			t.Errorf("%s: found %v", name, findings)
		}
		if findings := (Limits{}).Exceeded(lifetimes, now); len(findings) > 0 {
			t.Errorf("%s: without limits, found %v", name, findings)
		}
	}
}
