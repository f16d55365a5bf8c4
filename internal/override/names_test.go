package override

import (
	"slices"
	"testing"
)

func TestCover(t *testing.T) {
	for _, c := range []struct {
		name, object string
		want         bool
	}{
		{"ci/token", "ci/token", true},
		{"CI/Token", "ci/token", true},
		{"ci/token", "ci/token-2", false},
		{"ci/token", "other-ci/token", false},
		{"token", "ci/token", false},
		{"ci/*", "ci/token", true},
		{"ci/*", "ci-2/token", false},
		{"ci/tok*", "Secret ci/token", true},
		{"ci/token", "Secret ci/token", true},
		{"secret/ci/token", "Secret ci/token", true},
		{"configmap/ci/token", "Secret ci/token", false},
		{"job/*", "Job batch/import", false},
		{"job/batch/*", "Job batch/import", true},
		{"apiservice/v1.metrics", "APIService v1.metrics", true},
		{"*", "", false},
	} {
		if got := (Names{"other", c.name}).Cover("", c.object); got != c.want {
			t.Errorf("%q covers %q: got %v", c.name, c.object, got)
		}
	}
}

func TestUnmatched(t *testing.T) {
	if got := (Names{"a/b", "a/typo", "c/*", "d/*"}).Unmatched([]string{"a/b", "Job c/d"}); !slices.Equal(got, Names{"a/typo", "d/*"}) {
		t.Errorf("got %q", got)
	}
}
