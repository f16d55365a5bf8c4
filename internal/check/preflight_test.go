package check

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

func TestGroupsThatWouldNotReplaceTheirMachines(t *testing.T) {
	noSurge := func(c *intent.Course) { c.MaxSurge = new(intstr.FromInt32(0)) }
	for name, test := range map[string]struct {
		edit  edit
		nodes func(*roll.Group)
		want  string
	}{
		"sound":                     {nil, func(*roll.Group) {}, ""},
		"no template":               {nil, func(g *roll.Group) { g.Template.ID = "" }, "no-launch-template!"},
		"suspended":                 {nil, func(g *roll.Group) { g.Suspended = []string{"Launch"} }, "suspended-processes!"},
		"suspended and empty":       {nil, func(g *roll.Group) { g.Suspended, g.Desired = []string{"Launch"}, 0 }, ""},
		"suspended and not reached": {only(phases.ServiceAccount), func(g *roll.Group) { g.Suspended = []string{"Launch"} }, ""},
		"by hand":                   {nil, func(g *roll.Group) { g.Limits.DrainAndTerminate = new(false) }, "replaced-by-hand"},
		"no room":                   {noSurge, func(*roll.Group) {}, "no-room-to-roll!"},
	} {
		masters := roll.Group{Group: cloud.Group{Desired: 3, Template: cloud.Template{ID: "t"}}, Role: kops.ControlPlane}
		nodes := masters
		nodes.Role = kops.Node
		test.nodes(&nodes)
		if got := codes(Groups(courseWith(t, test.edit), []roll.Group{masters, nodes})); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got := codes(Groups(courseWith(t), nil)); got != "no-control-plane!" {
		t.Errorf("with no group: got %q", got)
	}
}

func TestKeysMustOutlastTheirUse(t *testing.T) {
	for name, test := range map[string]struct {
		edit    edit
		keyset  string
		expires time.Time
		want    string
	}{
		"later":             {nil, phases.KubernetesCA, later.Add(time.Hour), ""},
		"midway":            {nil, phases.KubernetesCA, now.Add(time.Minute), "key-expires-soon"},
		"already":           {nil, phases.KubernetesCA, earlier, "key-expired!"},
		"a token key":       {nil, phases.ServiceAccount, earlier, ""},
		"in an emergency":   {emergency, phases.KubernetesCA, earlier, ""},
		"once it is unused": {inPhase(phases.Distrust), phases.KubernetesCA, earlier, ""},
	} {
		keysets := map[string]pki.Keyset{test.keyset: {Keys: []pki.Key{{Certificate: &x509.Certificate{NotAfter: test.expires}}}}}
		if got := codes(Expiry(courseWith(t, test.edit), keysets, now, later)); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOnlyAGracefulStartCannotIncludePendingChanges(t *testing.T) {
	apply := func(c *intent.Course) { c.Overrides.ApplyPendingChanges = true }
	for name, test := range map[string]struct {
		edits []edit
		want  string
	}{
		"a start":                {[]edit{apply}, "pending-changes! change"},
		"a resume":               {[]edit{inPhase(phases.Promote)}, "pending-changes! change"},
		"a resume that asks":     {[]edit{inPhase(phases.Promote), apply}, "pending-changes change"},
		"an emergency that asks": {[]edit{emergency, apply}, "pending-changes change"},
	} {
		if got := codes(Pending(courseWith(t, test.edits...), []string{"change"})); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWhichPodsGoAndWhen(t *testing.T) {
	projected, mounting := podOf("Deployment", "projected"), podOf("Deployment", "mounting", "token")
	projected.ReadsRootCA, projected.HasToken = true, true
	pods := cachedWith(projected, mounting, podOf("Deployment", "plain"), podOf(kube.Static, "static"))
	node := []roll.Machine{{Instance: cloud.Instance{ID: "i"}, Role: kops.Node}}
	for name, test := range map[string]struct {
		edit     edit
		machines []roll.Machine
		want     string
	}{
		"with their node":     {nil, node, "mounting:stage plain:stage projected:stage"},
		"without it":          {nil, nil, "mounting:reissue projected:stage"},
		"for the token alone": {only(phases.ServiceAccount), nil, "mounting:reissue projected:reissue"},
		"in an emergency":     {emergency, nil, "mounting:pods projected:pods"},
		"for static tokens":   {only(phases.Tokens), nil, ""},
	} {
		var got []string
		for _, pod := range WhatGoes(courseWith(t, test.edit), pods, test.machines, map[kube.Ref]bool{{Namespace: "a", Name: "token"}: true}).Pods {
			got = append(got, pod.Name+":"+string(pod.Phase))
		}
		if slices.Sort(got); strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestStrictRefusesAllThatNoOverrideAccepts(t *testing.T) {
	for strict, want := range map[bool]string{false: "warned, accepted, ahead", true: "warned!, accepted, ahead!"} {
		course := courseWith(t, func(c *intent.Course) { c.Strict = strict })
		findings := []finding.Finding{finding.Warning("warned", "", ""), finding.Blocker("accepted", "", "").Unless(true)}
		findings = Placed(course, append(findings, Foreseen(course, finding.Blocker("ahead", "", "").In(phases.Distrust).Alone())...))
		if got := codes(findings); got != want || findings[0].Phase != "stage" || findings[2].Phase != "distrust" {
			t.Errorf("strict %t: got %q in %+v", strict, got, findings)
		}
	}
}
