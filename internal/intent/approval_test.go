package intent

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/fault"
	"rotator/internal/window"
	"rotator/pkg/phases"
)

func TestAnApprovalBindsPaceAndOverrides(t *testing.T) {
	cluster := Cluster{Name: "prod", Offers: []Offer{{Name: phases.LeafCerts, Reach: phases.OnMachines}, {Name: phases.Tokens, Reach: phases.StaticTokens}}}
	course := func(change func(*Options)) *Course {
		options := Options{Overrides: Overrides{Named: Named{Tokens: []string{"ci/a", "ci/b"}}}}
		change(&options)
		resolved, err := Resolve(options, cluster, nil)
		if err != nil {
			t.Fatal(err)
		}
		return resolved
	}
	approved := course(func(*Options) {})
	id, err := ParseApproval(strings.ToUpper(approved.Terms().ID))
	if err != nil {
		t.Fatal(err)
	}
	night, err := window.Parse("Sat 01:00-05:00 UTC")
	if err != nil {
		t.Fatal(err)
	}
	const pace, overrides = "the pace differs", "the overrides differ"
	for name, c := range map[string]struct {
		change func(*Options)
		want   string
	}{
		"one phase, with a timeout": {func(o *Options) { o.Until, o.ID, o.BootTime = "stage", "spring", time.Hour }, ""},
		"a default that is typed":   {func(o *Options) { o.MaxSurge, o.NodeRolls = new(intstr.Parse("20%")), 1 }, ""},
		"names in another order":    {func(o *Options) { o.Overrides.Named.Tokens = []string{"ci/b", "CI/a", "ci/b"} }, ""},
		"all nodes at once":         {func(o *Options) { o.MaxUnavailable = new(intstr.Parse("100%")) }, "--max-unavailable=100%"},
		"more surge":                {func(o *Options) { o.MaxSurge = new(intstr.Parse("20")) }, pace},
		"a master interval":         {func(o *Options) { o.MasterInterval = new(time.Minute) }, pace},
		"a node interval":           {func(o *Options) { o.NodeInterval = new(time.Minute) }, pace},
		"less patience":             {func(o *Options) { o.WaitTimeout = time.Minute }, pace},
		"no wait for Jobs":          {func(o *Options) { o.WaitForJobs = new(time.Duration(0)) }, pace},
		"no wait for balancers":     {func(o *Options) { o.BalancerDelay = new(time.Duration(0)) }, pace},
		"a second roll":             {func(o *Options) { o.NodeRolls = 2 }, pace},
		"a third roll":              {func(o *Options) { o.NodeRolls = 3 }, pace},
		"a soak":                    {func(o *Options) { o.Soak = time.Hour }, pace},
		"a window":                  {func(o *Options) { o.Windows = window.Set{night} }, "--window='Sat 01:00-05:00 UTC'"},
		"forced pods":               {func(o *Options) { o.Overrides.ForcePods = true }, "are now --force-pods --revoke-external-tokens=ci/a,ci/b"},
		"one more name":             {func(o *Options) { o.Overrides.Named.Tokens = []string{"ci/a", "ci/b", "ci/c"} }, overrides},
		"all in place of two":       {func(o *Options) { o.Overrides = Overrides{RevokeExternalTokens: true} }, overrides},
		"no override":               {func(o *Options) { o.Overrides = Overrides{} }, "are now none"},
		"other credentials":         {func(o *Options) { o.Only = []string{phases.Tokens} }, "the plan is now"},
	} {
		got := course(func(o *Options) { o.Approval = id; c.change(o) })
		if refused := got.Refusal != nil; refused != (c.want != "") || refused && (fault.KindOf(got.Refusal) != fault.Refused || !strings.Contains(got.Refusal.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, got.Refusal, c.want)
		}
		if samePlan := got.State().PlanID == approved.State().PlanID; samePlan == (name == "other credentials") {
			t.Errorf("%s: the plan ID is %s, and was %s", name, got.State().PlanID, approved.State().PlanID)
		}
	}
}
