package auditlog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rotator/internal/handout"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// The minutes at which the sample rotation's phases began or ended.
const staged, promoting, promoted, reissued, now = 10, 20, 30, 40, 50

func at(minute int) time.Time { return time.Date(2027, 3, 1, 12, minute, 0, 0, time.UTC) }

func beforeDistrust() Known {
	swap := handout.Swap{Incoming: "2", Outgoing: []string{"1"}}
	record := func(id, key string, end int) handout.Record {
		return handout.Record{CredentialID: handout.CertificateIDPrefix + id, Keyset: phases.KubernetesCA, KeyID: key, ExpiresAt: at(end), IssuedBy: "ops"}
	}
	return Known{
		Now: at(now),
		Rotation: handout.Rotation{
			Strategy: phases.Graceful, Credentials: Credentials, Keys: map[string]handout.Swap{phases.KubernetesCA: swap, phases.ServiceAccount: swap},
			Started: map[phases.Name]time.Time{phases.Promote: at(promoting)},
			Ended:   map[phases.Name]time.Time{phases.Stage: at(staged), phases.Promote: at(promoted), phases.Reissue: at(reissued)},
		},
		Records:    []handout.Record{record("old", "1", 99), record("new", "2", 99), record("short", "1", 46)},
		OldSecrets: map[kube.Ref]bool{{Namespace: "ci", Name: "old"}: true, {Namespace: "ci", Name: "new"}: false},
		Nodes:      []kube.Node{{Name: "master", Master: true, Ready: true}},
		Pods:       []kube.Pod{{UID: "early", ScheduledAt: at(0)}, {UID: "late", ScheduledAt: at(35)}},
	}
}

func by(user, id string, minute int) (event Event) {
	event.User.Name, event.Agent, event.Addresses, event.ReceivedAt, event.LoggedAt = user, "kubectl", []string{"192.0.2.1"}, at(minute), at(minute)
	if id != "" {
		event.User.Extra = map[string][]string{credentialIDExtra: {id}}
	}
	return event
}

func certificate(user, id string, minute int) Event {
	return by(user, handout.CertificateIDPrefix+id, minute)
}

func token(id string, minute int) Event { return by(handout.AccountPrefix+"ci:deployer", id, minute) }

func (e Event) noting(key, value string) Event {
	e.Annotations = map[string]string{key: value}
	return e
}

func (e Event) changed(change func(*Event)) Event {
	change(&e)
	return e
}

func issue(id string, minute int) Event {
	return certificate("system:kube-controller-manager", "kcm", minute).noting(issuedAnnotation, id)
}

func ofPod(uid string, minute int) Event {
	return token("JTI=p", minute).changed(func(e *Event) { e.User.Extra[podUIDExtra] = []string{uid} })
}

func judged(t *testing.T, known Known, events ...Event) report.AuditLog {
	tally := NewTally(known)
	for _, event := range events {
		if err := tally.Add(event); err != nil {
			t.Fatal(err)
		}
	}
	return tally.Verdict()
}

func TestCallers(t *testing.T) {
	rollback := func(k *Known) { k.Rotation.Rollback = true }
	for name, c := range map[string]struct {
		events []Event
		change func(*Known)
		want   string // the state and the beginning of the detail
	}{
		"recorded as old":          {[]Event{certificate("ada", "old", 45)}, nil, "stale a certificate from the old key, issued by ops"},
		"recorded as new":          {[]Event{certificate("ada", "new", 45)}, nil, "current"},
		"old, and expired since":   {[]Event{certificate("ada", "short", 45)}, nil, "unaffected"},
		"quiet since promote":      {[]Event{certificate("ada", "old", 25)}, nil, ""},
		"quiet within the window":  {[]Event{certificate("ada", "old", 44)}, func(k *Known) { k.Window = 5 * time.Minute }, ""},
		"in use before stage":      {[]Event{certificate("ada", "x", 45), certificate("ada", "x", 5)}, nil, "stale a certificate that was in use before"},
		"first seen after stage":   {[]Event{certificate("ada", "x", 15), certificate("ada", "x", 45)}, nil, "unknown"},
		"kOps' own, after stage":   {[]Event{certificate("kubecfg-ada", "x", 15), certificate("kubecfg-ada", "x", 45)}, nil, "stale"},
		"changed over":             {[]Event{certificate("ada", "old", 44), certificate("ada", "new", 45)}, nil, "stale a certificate from the old key, issued by ops; the same program has called with a new one since|current"},
		"the CA is not rotated":    {[]Event{certificate("ada", "old", 45)}, func(k *Known) { k.Rotation.Credentials = Credentials[1:] }, "current"},
		"no rotation":              {[]Event{certificate("ada", "x", 5)}, func(k *Known) { k.Rotation = handout.Rotation{} }, "current"},
		"not yet begun":            {[]Event{certificate("ada", "x", 45), token("JTI=a", 45)}, func(k *Known) { k.Rotation.Started, k.Rotation.Ended = nil, nil }, "stale|stale"},
		"accepted after distrust":  {[]Event{certificate("ada", "x", 45)}, func(k *Known) { k.Rotation.Ended[phases.Distrust] = at(44) }, "current"},
		"early, in a rollback":     {[]Event{certificate("ada", "x", 5), certificate("ada", "x", 45)}, rollback, "unknown"},
		"recorded, in a rollback":  {[]Event{certificate("ada", "old", 45)}, rollback, "stale"},
		"issued before promote":    {[]Event{token("JTI=a", 45), issue("JTI=a", 15)}, nil, "stale a token that was issued before promote"},
		"issued inside promote":    {[]Event{issue("JTI=a", 25), token("JTI=a", 45)}, nil, "unknown"},
		"issued after promote":     {[]Event{issue("JTI=a", 35), token("JTI=a", 45)}, nil, "current"},
		"used before promote":      {[]Event{token("JTI=a", 15), token("JTI=a", 45)}, nil, "stale"},
		"of unknown issue":         {[]Event{token("JTI=a", 45), token("JTI=b", 46)}, nil, "unknown a token whose issue is not in the log"},
		"a token with no ID":       {[]Event{token("", 15), token("", 45)}, nil, "unknown"},
		"an old Secret":            {[]Event{token("", 35).noting(manualSecretAnnotation, "old")}, nil, "stale the old token of the Secret ci/old"},
		"a reissued Secret":        {[]Event{token("", 45).noting(generatedSecretAnnotation, "new")}, nil, "current the new token"},
		"a deleted Secret":         {[]Event{token("", 45).noting(manualSecretAnnotation, "gone")}, nil, "unaffected"},
		"a static token":           {[]Event{by("admin", "", 45).changed(func(e *Event) { e.User.UID = "admin" })}, nil, "stale a static token"},
		"pods that were restarted": {[]Event{ofPod("gone", 45), ofPod("late", 45), ofPod("early", 35)}, nil, ""},
		"a pod that was missed":    {[]Event{ofPod("early", 45)}, nil, "unknown"},
		"a replaced node":          {[]Event{certificate("system:node:a", "n", 5), certificate("system:node:a", "n", 41)}, nil, ""},
		"a node that lives on":     {[]Event{certificate("system:node:a", "n", 5), certificate("system:node:a", "n", 49)}, nil, "stale"},
		"a new node":               {[]Event{certificate("system:node:a", "n", 49)}, nil, ""},
		"OIDC":                     {[]Event{by("ada@example.com", "", 45), by("bo@example.com", "JTI=o", 45), issue("JTI=a", 45)}, nil, ""},
		"before Kubernetes 1.32":   {[]Event{by("ada", "", 5), by("ada", "", 45)}, nil, "unknown perhaps a certificate"},
		"rotator itself":           {[]Event{certificate(OwnUser, "r", 45)}, nil, ""},
		"rotator's probes":         {[]Event{token("", 45).changed(func(e *Event) { e.Agent = "rotator-probe" })}, nil, ""},
		"a controller": {[]Event{by(handout.AccountPrefix+"kube-system:job-controller", "JTI=c", 45).changed(func(e *Event) {
			e.Agent = "kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/0/" + e.User.Name
		})}, nil, ""},
	} {
		known := beforeDistrust()
		if c.change != nil {
			c.change(&known)
		}
		callers, wants := judged(t, known, c.events...).Callers, strings.FieldsFunc(c.want, func(r rune) bool { return r == '|' })
		for i, want := range wants {
			if len(callers) == len(wants) && !strings.HasPrefix(fmt.Sprint(callers[i].State, " ", callers[i].Detail), want) {
				t.Errorf("%s: got %+v, want %q", name, callers[i], want)
			}
		}
		if len(callers) != len(wants) {
			t.Errorf("%s: got %+v, want %q", name, callers, c.want)
		}
	}
}

func TestRefusalsAreListedWithoutAName(t *testing.T) {
	refusal := func(uri, agent string, minute int) Event {
		return by("", "", minute).changed(func(e *Event) { e.URI, e.Agent, e.Response.Code = uri, agent, 401 })
	}
	verdict := judged(t, beforeDistrust(), refusal("/api", "argocd", 45), refusal("/api", "earlier", 5), refusal("/healthz", "elb", 45), refusal("/api", "rotator-probe", 45))
	if len(verdict.Callers) > 0 || len(verdict.Refused) != 1 || verdict.Refused[0].Origin() != "argocd from 192.0.2.1" {
		t.Errorf("got %+v", verdict)
	}
}

func renewals(server string, minutes ...int) (events []Event) {
	for _, minute := range minutes {
		events = append(events, by("system:apiserver", "", minute).changed(func(e *Event) { e.Verb, e.Object.Resource, e.Object.Name = "update", "leases", server }))
	}
	return events
}

func TestGaps(t *testing.T) {
	whole := renewals("a", 29, 40, 50)
	twoMasters := func(k *Known) { k.Nodes = append(k.Nodes, kube.Node{Name: "second", Master: true, Ready: true}) }
	for name, c := range map[string]struct {
		events []Event
		change func(*Known)
		want   string
	}{
		"whole":                {whole, nil, ""},
		"silent earlier":       {append(renewals("a", -100), whole...), nil, ""},
		"begun late":           {whole[1:], nil, "It begins at 2027-03-01 12:40:00 UTC, and must reach back to before 2027-03-01 12:30:00 UTC."},
		"late, with a window":  {whole[1:], func(k *Known) { k.Window = 5 * time.Minute }, ""},
		"a file is missing":    {renewals("a", 29, 50), nil, "It has no event from 2027-03-01 12:29:00 UTC to"},
		"fetched long ago":     {whole, func(k *Known) { k.Now = at(70) }, "more than 15 minutes ago"},
		"fetched in reissue":   {renewals("a", 29, 39), nil, "before reissue ended"},
		"ended before it":      {renewals("a", 29, 41), func(k *Known) { k.Window = time.Minute }, "before the time in question"},
		"another cluster's":    {append(renewals("a", 29, 40), certificate("system:node:other", "n", 50)), nil, "another cluster's"},
		"one server of two":    {whole, twoMasters, "only 1 of the 2 API servers"},
		"both servers":         {append(renewals("b", 29, 50), whole...), twoMasters, ""},
		"one that is gone":     {append(renewals("b", 10, 25), whole...), twoMasters, "only 1 of the 2"},
		"the second, too late": {append(renewals("b", 45, 50), whole...), twoMasters, "only 1 of the 2"},
	} {
		known := beforeDistrust()
		if c.change != nil {
			c.change(&known)
		}
		if gaps := judged(t, known, c.events...).Gaps; len(gaps) != min(len(c.want), 1) || !strings.Contains(strings.Join(gaps, ""), c.want) {
			t.Errorf("%s: got %q, want %q", name, gaps, c.want)
		}
	}
}

func TestTooManyCredentialsAreRefused(t *testing.T) {
	tally := NewTally(beforeDistrust())
	for i := range mostEntries + 1 {
		if err := tally.Add(token(fmt.Sprint("JTI=", i), 45)); err != nil {
			if i < mostEntries-1 {
				t.Errorf("refused after %d: %v", i, err)
			}
			return
		}
	}
	t.Error("the tally grew past its limit")
}
