package preview

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

func courseForImpacts(t *testing.T, options intent.Options, latest *checkpoint.State) *intent.Course {
	var offers []intent.Offer
	for _, name := range []string{phases.KubernetesCA, phases.ServiceAccount, "etcd-clients-ca"} {
		offers = append(offers, intent.Offer{Name: name, Reach: phases.ReachOf(name)})
	}
	course, err := intent.Resolve(options, intent.Cluster{Name: "prod", Offers: offers}, latest)
	if err != nil {
		t.Fatal(err)
	}
	return course
}

func TestWhatEachPhaseCosts(t *testing.T) {
	const kubeconfig, secret, certificate, token = "a kubeconfig with only the old CA", "a token Secret's token", "a certificate from the old CA", "a token from `kubectl create token`"
	const lone, masters, nodes = "a workload with one replica, while it restarts", "3 masters, one at a time", "10 nodes, with all their pods"
	const stragglers, noQuorum = "any pod that still holds an outgoing credential", "the API, while each master is replaced"
	for name, c := range map[string]struct {
		options intent.Options
		masters int
		seen    Workloads
		want    []string // phase, restarts and breaks
	}{
		"everything": {intent.Options{}, 3, Workloads{}, []string{
			"stage: " + masters + "; " + stragglers + ": " + lone,
			"promote: " + masters + ": ",
			"reissue: " + nodes + "; " + stragglers + ": " + lone + "; " + secret,
			"distrust: " + masters + ": " + kubeconfig + "; " + certificate + "; " + token,
			"verify: : ",
		}},
		"in two rolls": {intent.Options{NodeRolls: 2}, 3, Workloads{}, []string{
			"stage: " + masters + "; " + nodes + "; " + stragglers + ": " + lone,
			"promote: " + masters + ": " + kubeconfig,
			"reissue: " + nodes + "; " + stragglers + ": " + lone + "; " + secret,
			"distrust: " + masters + ": " + certificate + "; " + token,
			"verify: : ",
		}},
		"one phase of a key that nobody outside holds": {intent.Options{Only: []string{"etcd-clients-ca"}, Until: "stage"}, 1, Workloads{}, []string{
			"stage: 1 master, one at a time: " + noQuorum,
		}},
		"tokens alone": {
			intent.Options{Only: []string{phases.ServiceAccount}, Until: "reissue"}, 3, Workloads{Restarted: map[phases.Name]int{phases.Reissue: 7}, MountedTokens: 2},
			[]string{
				"stage: " + masters + ": ",
				"promote: " + masters + ": ",
				"reissue: the pods that use 2 token Secrets; 7 pods, for an outgoing credential: the pods that use a token Secret, until they restart; " + lone + "; " + secret,
			},
		},
	} {
		course := courseForImpacts(t, c.options, nil)
		roster := roll.Roster{Groups: []roll.Group{{Group: cloud.Group{Desired: c.masters}, Role: kops.ControlPlane}, {Group: cloud.Group{Desired: 10}, Role: kops.Node}}}
		var got []string
		seconds := 0
		for _, impact := range Impacts(course, roster, c.seen) {
			got = append(got, fmt.Sprintf("%s: %s: %s", impact.Phase, strings.Join(impact.Restarts, "; "), strings.Join(impact.Breaks, "; ")))
			if seconds += impact.Seconds; strings.Contains(impact.Undo, "rotator rollback` ") == (impact.Phase == "verify") || strings.HasSuffix(impact.Undo, " ") {
				t.Errorf("%s: the undo of %s is %q", name, impact.Phase, impact.Undo)
			}
		}
		if whole := Estimate(course, roster).Seconds; !slices.Equal(got, c.want) || seconds != whole || whole == 0 {
			t.Errorf("%s: %d of %d seconds, and got\n%s", name, seconds, whole, strings.Join(got, "\n"))
		}
	}
}

func TestWhoOutsideBreaksWhen(t *testing.T) {
	// after returns a rotation whose first phases are done, and that has begun to write a point of trust.
	after := func(done int, at phases.Trust) *checkpoint.State {
		state := courseForImpacts(t, intent.Options{NodeRolls: 2}, nil).State()
		state.Trust = at
		for i := range done {
			state.Phases[i].StartedAt, state.Phases[i].FinishedAt = time.Now(), time.Now()
		}
		return state
	}
	for name, c := range map[string]struct {
		options intent.Options
		latest  *checkpoint.State
		want    string
	}{
		"graceful":                 {intent.Options{NodeRolls: 2, Until: "stage"}, nil, "promote reissue distrust distrust"},
		"with a bridge":            {intent.Options{}, nil, "reissue distrust distrust distrust"},
		"after promote":            {intent.Options{}, after(2, phases.Promoted), "reissue distrust distrust"},
		"an emergency":             {intent.Options{Strategy: phases.Emergency}, nil, "masters masters masters masters"},
		"back from inside stage":   {intent.Options{Rollback: true}, after(0, phases.Staged), "stage stage"},
		"back from inside promote": {intent.Options{Rollback: true}, after(1, phases.Promoted), "stage reissue distrust distrust"},
	} {
		course := courseForImpacts(t, c.options, c.latest)
		if got := strings.Join(words.Map(Outside(course), func(b report.Breakage) string { return b.Phase }), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if undo := Impacts(course, roll.Roster{}, Workloads{})[0].Undo; strings.HasPrefix(undo, "none") != (c.options.Rollback || c.options.Strategy != "") {
			t.Errorf("%s: the undo is %q", name, undo)
		}
	}
}
