package check

import (
	"slices"
	"strings"
	"testing"

	"rotator/internal/checkpoint"
	"rotator/internal/copies"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

func forcePods(c *intent.Course) { c.Overrides.ForcePods = true }

func TestPodsAtAGate(t *testing.T) {
	bare, managed := podOf(kube.Bare, "bare"), podOf("Deployment", "web")
	for name, test := range map[string]struct {
		edit edit
		want string
	}{
		"unasked": {nil, "unmanaged-pods! a/bare, stale-pods! a/web; bare-pods! a/bare"},
		"forced":  {forcePods, "stale-pods! a/bare a/web; bare-pods a/bare"},
	} {
		course := courseWith(t, test.edit)
		machines := []roll.Machine{{Instance: cloud.Instance{ID: "i", State: cloud.Running}}}
		got := codes(StalePods(course, []StalePod{{Pod: bare}, {Pod: managed}}, phases.Staged)) + "; " + codes(BarePodsOn(course, cachedWith(bare, managed), machines))
		if got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestNodesOutsideEveryGroup(t *testing.T) {
	nodes := []kube.Node{
		{Name: "ours", InstanceID: "i", Ready: true, CreatedAt: earlier},
		{Name: "old", Ready: true, CreatedAt: earlier}, {Name: "new", Ready: true, CreatedAt: later}, {Name: "down", CreatedAt: earlier},
	}
	neverPromoted := func(c *intent.Course) { c.State().Rollback = &checkpoint.Rollback{} }
	const found = "outside-nodes! old, outside-nodes-unready down"
	for name, test := range map[string]struct {
		edit edit
		at   phases.Trust
		want string
	}{
		"before promote":            {nil, phases.Staged, found},
		"before promote, bridged":   {bridged, phases.Staged, ""},
		"before reissue":            {nil, phases.Promoted, ""},
		"before distrust":           {nil, phases.NodesNarrowed, found},
		"abandoned":                 {func(c *intent.Course) { c.Overrides.AbandonNodes = true }, phases.Staged, "outside-nodes old, outside-nodes-unready down"},
		"nodes hold nothing":        {only(phases.ServiceAccount), phases.Staged, ""},
		"back from unpromoted keys": {neverPromoted, phases.NodesNarrowed, ""},
	} {
		course := courseWith(t, inPhase(phases.Distrust), test.edit)
		if got := codes(Outsiders(course, nodes, []roll.Machine{{Instance: cloud.Instance{ID: "i"}}}, test.at)); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWhoLosesAToken(t *testing.T) {
	secret := func(name, lastUsed string) kube.TokenSecret {
		return kube.TokenSecret{Ref: kube.Ref{Namespace: "a", Name: name}, LastUsed: lastUsed}
	}
	secrets := []kube.TokenSecret{secret("mounted", "2026-12-31"), secret("outside", "2026-12-31"), secret("unused", "")}
	pods := cachedWith(podOf(kube.Bare, "bare", "mounted"), podOf("Deployment", "web", "mounted"))
	for name, test := range map[string]struct {
		edit edit
		want string
	}{
		"graceful":  {nil, "external-tokens! a/outside, unmanaged-pods! a/bare"},
		"forced":    {forcePods, "external-tokens! a/outside, unmanaged-pods a/bare"},
		"emergency": {emergency, "external-tokens a/outside, unmanaged-pods a/bare"},
	} {
		if got := codes(RevokedTokens(courseWith(t, test.edit), pods, secrets)); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWhenACopyStopsWorking(t *testing.T) {
	loneCA, token := copies.Found{LoneCAs: []string{phases.KubernetesCA}}, copies.Found{Credential: "a token"}
	for name, test := range map[string]struct {
		edit     edit
		at       phases.Trust
		found    copies.Found
		caBundle bool
		want     phases.Name
	}{
		"a lone CA":                    {nil, phases.Staged, loneCA, false, phases.Promote},
		"foreseen, with a bridge":      {bridged, phases.NodesNarrowed, loneCA, false, phases.Distrust},
		"foreseen":                     {nil, phases.NodesNarrowed, loneCA, false, phases.Promote},
		"a webhook's, before promote":  {nil, phases.Staged, loneCA, true, ""},
		"a webhook's, before distrust": {inPhase(phases.Reissue), phases.NodesNarrowed, loneCA, true, phases.Distrust},
		"a token, before promote":      {nil, phases.Staged, token, false, ""},
		"a token, before distrust":     {nil, phases.NodesNarrowed, token, false, phases.Distrust},
		"in an emergency":              {emergency, phases.NodesNarrowed, loneCA, false, phases.Masters},
	} {
		found := NewCopies(courseWith(t, test.edit), test.at)
		found.Add(kube.Value{Kind: "Secret", CABundle: test.caBundle}, copies.Found{LoneCAs: slices.Clone(test.found.LoneCAs), Credential: test.found.Credential})
		var got phases.Name
		for _, f := range found.Findings() {
			got += phases.Name(f.Phase)
		}
		if got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOnlyABundleThatAPodReadsHoldsUpTheRotation(t *testing.T) {
	reader := podOf("Deployment", "web", "mounted")
	reader.ReadsRootCA = true
	secret := func(name, ca string) kube.TokenSecret {
		return kube.TokenSecret{Ref: kube.Ref{Namespace: "a", Name: name}, Token: "some", CA: []byte(ca)}
	}
	read, unread := BundlesLacking(cachedWith(reader), map[string][]byte{"a": nil, "empty": nil, "idle": []byte("old"), "done": []byte("new")},
		[]kube.TokenSecret{secret("mounted", "old"), secret("spare", "old"), secret("fresh", "new")}, func(bundle []byte) bool { return string(bundle) == "new" })
	got := codes(Outdated(read)) + "; " + codes(Outdated(unread))
	if got != "stale-publication! a/kube-root-ca.crt the Secret a/mounted; stale-publication! idle/kube-root-ca.crt the Secret a/spare" {
		t.Errorf("got %q", got)
	}
}

func TestTheVerdictOnAProof(t *testing.T) {
	const server = APIServer + "i"
	for _, test := range []struct {
		verifier string
		old, new report.Outcome
		phase    phases.Name
		want     string
	}{
		{server, report.Refused, report.Accepted, phases.Verify, ""},
		{server, report.Accepted, report.Accepted, phases.Verify, "old-credential-works!"},
		{server, report.Refused, report.Refused, phases.Verify, "new-credential-refused!"},
		{server, report.Refused, report.Unproven, phases.Verify, "server-unproven!"},
		{"kubelet i", report.Unproven, report.Unproven, phases.Verify, "checks-unproven"},
		{Aggregation, report.Accepted, report.Accepted, phases.Verify, "old-ca-published!"},
		{Aggregation, report.Accepted, report.Accepted, phases.Reissue, "old-credential-works!"},
		{DiscoveryService, report.Accepted, report.Accepted, phases.Verify, "discovery-service-keeps-keys!"},
		{Archive, report.Unproven, report.Unproven, phases.Verify, "archive-lost!"},
	} {
		findings := Proof(courseWith(t, inPhase(test.phase)), []report.Check{{Verifier: test.verifier, Old: test.old, New: test.new}})
		if got, _, _ := strings.Cut(codes(findings), " "); got != test.want || len(findings) > 1 {
			t.Errorf("%+v: got %q", test, codes(findings))
		}
	}
}

func TestWhatWasSeenWellIsAwaitedNoLonger(t *testing.T) {
	unwell := func(names ...string) (subjects []report.Subject) {
		for _, name := range names {
			subjects = append(subjects, report.Subject{Name: name})
		}
		return subjects
	}
	var awaited map[string]bool
	for _, look := range []struct{ unwell, want string }{{"a b", "worse! a b"}, {"b c", "worse! b"}, {"a c", ""}} {
		var kept []finding.Finding
		kept, awaited = StillAwaited(finding.Blocker("worse", "", "").About(unwell(strings.Fields(look.unwell)...)), awaited)
		if got := codes(kept); got != look.want {
			t.Errorf("with %s unwell: got %q", look.unwell, got)
		}
	}
}
