package reload

import (
	"fmt"
	"strings"
	"testing"

	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
)

const listsSecrets = "secret.reloader.stakater.com/reload"

func TestComingAndGoingCountOnlyWhenAskedFor(t *testing.T) {
	const restart = "restart[secret/extra]"
	for _, list := range []string{"extra", "ex.*"} {
		for _, test := range []struct {
			defaults                policy.Defaults
			comes, goes, comesAgain string
		}{
			{policy.Defaults{}, "nothing", "nothing", restart},
			{policy.Defaults{OnCreate: true}, restart, "nothing", restart},
			{policy.Defaults{OnDelete: true}, "nothing", restart, "nothing"},
			{policy.Defaults{OnCreate: true, OnDelete: true}, restart, restart, restart},
		} {
			t.Run(fmt.Sprint(list, test.defaults.OnCreate, test.defaults.OnDelete), func(t *testing.T) {
				w := newWorld(t, pairs{listsSecrets: list})
				w.defaults = test.defaults
				w.expect("nothing")
				w.set("extra", "a=1")
				w.expect(test.comes)
				delete(w.secrets, "extra")
				w.expect(test.goes)
				w.expect("nothing")
				w.set("extra", "a=2")
				w.expect(test.comesAgain)
			})
		}
	}
}

func TestAWiderPatternCreatesNothing(t *testing.T) {
	w := newWorld(t, pairs{listsSecrets: "a.*"})
	w.defaults.OnCreate = true
	w.expect("nothing")
	w.set("b", "a=1")
	w.deployment.Annotations[listsSecrets] = "a.*,b.*"
	w.expect("nothing")
}

func TestDeletedMatchesDoNotPileUp(t *testing.T) {
	w := newWorld(t, pairs{listsSecrets: "config-.*"})
	for i := range 3 * maxGone {
		delete(w.secrets, fmt.Sprint("config-", i))
		w.set(fmt.Sprint("config-", i+1), "a=1")
		w.expect("nothing")
		if size := strings.Count(w.deployment.Annotations[record.Annotation], "config-"); size > maxGone+1 {
			t.Fatalf("the record names %d objects", size)
		}
	}
}

func TestDeletingAnIgnoredObjectIsIgnored(t *testing.T) {
	w := newWorld(t, pairs{policy.OnChange: "restart"})
	w.source().Optional = new(true)
	w.secrets["db"].Ignored = true
	w.expect("nothing")
	delete(w.secrets, "db")
	w.expect("nothing")
}

func TestOnlyALaterRotationCounts(t *testing.T) {
	mount := func(version string, rotated bool) *digest.Object {
		class := &digest.Object{Rotated: rotated}
		class.ResourceVersion = version
		return class
	}
	for name, test := range map[string]struct {
		recorded, sum string
		class         *digest.Object
		changed       bool
	}{
		"the first mount":                  {digest.Absent, "a", mount("5", false), false},
		"a rotation":                       {"a@5", "b", mount("10", true), true},
		"a rotation before any mount seen": {digest.Absent, "b", mount("10", true), true},
		"the same rotation in another pod": {"b@10", "b", mount("11", true), false},
		"a pod that lags is all that left": {"b@10", "a", mount("9", true), false},
		"a new pod with its own version":   {"b@10", "c", mount("12", false), false},
		"no pod":                           {"b@10", digest.Absent, nil, false},
	} {
		got := withRotation(Input{Recorded: test.recorded, Current: test.sum}, test.class)
		if changed := got.Recorded != "" && got.Recorded != got.Current; changed != test.changed {
			t.Errorf("%s: from %q to %q", name, got.Recorded, got.Current)
		}
	}
}
