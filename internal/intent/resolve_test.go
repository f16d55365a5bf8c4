package intent

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const (
	ca      = phases.KubernetesCA
	account = phases.ServiceAccount
	tokens  = phases.Tokens
)

// sample has a credential of each sort that choosing tells apart.
func sample() Cluster {
	cluster := Cluster{Name: "c", Now: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), Keysets: map[string]pki.Keyset{}}
	for _, name := range []string{ca, account} {
		cluster.Offers = append(cluster.Offers, Offer{Name: name, Reach: phases.ReachOf(name)})
		cluster.Keysets[name] = pki.Keyset{Name: name, PrimaryID: "1", Keys: []pki.Key{{ID: "1", Certificate: &x509.Certificate{}}}}
	}
	cluster.Offers = append(cluster.Offers,
		Offer{Name: tokens, Reach: phases.StaticTokens, Archived: true},
		Offer{Name: "made", Reach: phases.InObjects, OptIn: true},
		Offer{Name: "supplied", Reach: phases.OnMachines, OptIn: true, Flag: "its-file"},
	)
	return cluster
}

var file = map[string][]byte{"supplied": []byte("a value")}

// stored is the checkpoint that these options leave once so many phases are done.
func stored(t *testing.T, options Options, latest *checkpoint.State, done int) *checkpoint.State {
	t.Helper()
	course, err := Resolve(options, sample(), latest)
	if err != nil {
		t.Fatal(err)
	}
	state := course.State()
	for _, phase := range course.Plan[:done] {
		state.StartPhase(phase.Name, time.Now())
		state.FinishPhase(phase.Name, time.Now())
		for _, step := range phase.Steps {
			if step.Action == phases.WriteKeys {
				state.Trust = step.Trust
			}
		}
	}
	return state
}

func TestWhichCredentialsAreChosen(t *testing.T) {
	const usual = "kubernetes-ca service-account tokens"
	for name, test := range map[string]struct {
		options Options
		want    string
		version int
	}{
		"nothing named":              {Options{}, usual, 2},
		"with no bridge":             {Options{NodeRolls: 2}, usual, 1},
		"only, as typed":             {Options{Only: []string{"Service_Account", " tokens"}}, "service-account tokens", 1},
		"except":                     {Options{Except: []string{ca}}, "service-account tokens", 1},
		"also":                       {Options{Also: []string{"made"}}, usual + " made", 2},
		"all needs no file":          {Options{Only: []string{"ALL"}}, usual + " made", 2},
		"a file joins the usual":     {Options{Files: file}, usual + " supplied", 2},
		"a file joins --only":        {Options{Only: []string{tokens}, Files: file}, "tokens supplied", 2},
		"a name without its file":    {Options{Only: []string{"supplied"}}, "cannot make a new supplied", 0},
		"a file that is excepted":    {Options{Except: []string{"supplied"}, Files: file}, "contradict each other", 0},
		"nothing left":               {Options{Only: []string{ca}, Except: []string{ca}}, "leave nothing", 0},
		"one that the cluster lacks": {Options{Also: []string{"other"}}, `"other"`, 0},
	} {
		course, err := Resolve(test.options, sample(), nil)
		if test.version == 0 {
			if fault.KindOf(err) != fault.Usage || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s: got %v", name, err)
			}
		} else if err != nil || strings.Join(course.State().Credentials, " ") != test.want || course.State().Version != test.version {
			t.Errorf("%s: got %+v, %v", name, course, err)
		}
	}
}

func TestWhatACommandDoesToTheLatestRotation(t *testing.T) {
	staged, finished := stored(t, Options{ID: "a"}, nil, 1), stored(t, Options{ID: "a"}, nil, 5)
	emergency := stored(t, Options{ID: "a", Strategy: phases.Emergency}, nil, 1)
	escalated := stored(t, Options{Escalate: true}, staged, 1)
	rollingBack, rolledBack := stored(t, Options{Rollback: true}, staged, 1), stored(t, Options{Rollback: true}, staged, 5)
	withFile := stored(t, Options{Files: file}, nil, 1)
	for name, test := range map[string]struct {
		latest  *checkpoint.State
		options Options
		kind    Kind
		refused string
	}{
		"a first rotation":                {nil, Options{}, Starting, ""},
		"the same command again":          {staged, Options{}, Resuming, ""},
		"a phase that is done":            {staged, Options{Phase: "stage"}, Idle, ""},
		"a phase out of turn":             {staged, Options{Phase: "distrust"}, 0, "promote is not done"},
		"another while one is unfinished": {staged, Options{ID: "b"}, 0, "a is unfinished"},
		"other credentials midway":        {staged, Options{Only: []string{ca}}, 0, "cannot change"},
		"another strategy midway":         {staged, Options{Strategy: phases.Emergency}, 0, "has the graceful strategy"},
		"another plan than was reviewed":  {staged, Options{PlanID: "0123"}, 0, "not the reviewed 0123"},
		"a resume without its file":       {withFile, Options{}, Resuming, ""},
		"a resume with another file":      {withFile, Options{Files: map[string][]byte{"supplied": nil}}, 0, "did not start with this --its-file"},
		"a retried job":                   {finished, Options{ID: "a"}, Idle, ""},
		"a retried job with no name":      {finished, Options{}, 0, "must not start another"},
		"the next":                        {finished, Options{ID: "b"}, Starting, ""},
		"a job of an earlier rotation":    {stored(t, Options{ID: "b"}, finished, 1), Options{ID: "a"}, Idle, ""},
		"a rollback":                      {finished, Options{Rollback: true}, Turning, ""},
		"a rollback again":                {rollingBack, Options{Rollback: true}, Resuming, ""},
		"a rollback of nothing":           {nil, Options{Rollback: true}, 0, "no such rotation"},
		"a rollback of an emergency":      {emergency, Options{Rollback: true}, 0, "must never be trusted again"},
		"going on during a rollback":      {rollingBack, Options{}, 0, "is being rolled back"},
		"a name that was rolled back":     {rolledBack, Options{ID: "a"}, 0, "was rolled back"},
		"an escalation":                   {staged, Options{Escalate: true}, Turning, ""},
		"an escalation again":             {escalated, Options{Escalate: true}, Resuming, ""},
		"an escalation under a new name":  {escalated, Options{Escalate: true, ID: "b"}, Turning, ""},
		"an escalation after the end":     {finished, Options{Escalate: true}, 0, "nothing to escalate"},
	} {
		before := fmt.Sprintf("%+v", test.latest)
		course, err := Resolve(test.options, sample(), test.latest)
		if err == nil {
			err = course.Refusal
		}
		switch {
		case test.refused != "" && (fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), test.refused)):
			t.Errorf("%s: got %v, want a refusal with %q", name, err, test.refused)
		case test.refused == "" && (err != nil || course.Kind != test.kind):
			t.Errorf("%s: got %+v, %v", name, course, err)
		case fmt.Sprintf("%+v", test.latest) != before:
			t.Errorf("%s: the latest checkpoint was changed", name)
		}
	}
}

func TestAnEscalationTakesTheHalfMadeKeyAsOld(t *testing.T) {
	staged := stored(t, Options{Only: []string{ca}}, nil, 1)
	cluster, half := sample(), staged.Keys[ca].New
	cluster.Keysets[ca] = cluster.Keysets[ca].Add(pki.Key{ID: half, Certificate: &x509.Certificate{}, DistrustedAt: time.Now()})
	course, err := Resolve(Options{Escalate: true, Only: []string{tokens}}, cluster, staged)
	if err != nil {
		t.Fatal(err)
	}
	state := course.State()
	if change := state.Keys[ca]; !slices.Equal(change.Old, []string{"1", half}) || change.New == half || !slices.Equal(state.Credentials, []string{ca, tokens}) {
		t.Errorf("it rotates %q, with %+v", state.Credentials, change)
	}
}

func TestWhereAStopIsUnsafe(t *testing.T) {
	promoting := func(only string) *checkpoint.State {
		state := stored(t, Options{Only: []string{only}}, nil, 1)
		state.StartPhase(phases.Promote, time.Now())
		return state
	}
	for name, test := range map[string]struct {
		state           *checkpoint.State
		mastersPromoted bool
		want            string
	}{
		"between phases":             {stored(t, Options{}, nil, 2), false, ""},
		"promoting the cluster's CA": {promoting(ca), false, NodesCannotJoin},
		"once its masters are done":  {promoting(ca), true, ""},
		"promoting what no node has": {promoting(account), false, ""},
		"with a token revoked":       {stored(t, Options{}, nil, 2).With(func(s *checkpoint.State) { s.Reissuing = "a/b" }), true, TokenIsRevoked},
		"in an emergency":            {stored(t, Options{Strategy: phases.Emergency}, nil, 3), false, OutageLasts},
		"once its pods are replaced": {stored(t, Options{Strategy: phases.Emergency}, nil, 4), false, ""},
	} {
		if got := Look(sample().Offers, test.state).UnsafeStretch(test.mastersPromoted); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
