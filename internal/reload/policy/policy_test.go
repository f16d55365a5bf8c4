package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

type pairs = map[string]string

const (
	r    = "reloader.stakater.com"
	w    = "wave.pusher.com"
	wave = w + "/update-on-config-change"
)

var renamedAuto = Defaults{Renamed: pairs{r + "/auto": "example.com/auto"}}

func annotationsOf(problems []Problem) string {
	var names []string
	for _, problem := range problems {
		names = append(names, problem.Annotation)
	}
	return strings.Join(names, " ")
}

// secrets maps names to annotations.
type secrets map[string]pairs

func (s secrets) Get(ref consumers.Ref) *digest.Object {
	if annotations, found := s[ref.Name]; found && ref.Kind == consumers.Secret {
		return digest.Of(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Annotations: annotations}})
	}
	return nil
}

func (s secrets) Names(kind consumers.Kind) (names []string) {
	for name := range s {
		if kind == consumers.Secret {
			names = append(names, name)
		}
	}
	return names
}

func TestTriggers(t *testing.T) {
	objects := secrets{"db": nil, "tls": {r + "/match": "true"}, "quiet": {r + "/ignore": "true"}, "db-extra": nil, digest.KeySecret.Name: nil}
	uses := []consumers.Use{
		{Kind: consumers.Secret, Name: "db", Key: "password", Via: consumers.Env},
		{Kind: consumers.Secret, Name: "tls", Via: consumers.Volume},
		{Kind: consumers.Secret, Name: "quiet", Via: consumers.Volume},
		{Kind: consumers.Secret, Name: "registry", Via: consumers.ImagePull},
		{Kind: consumers.ConfigMap, Name: "app", Via: consumers.EnvFrom},
	}
	const every = "configmap/app secret/db/password secret/tls"
	tests := []struct {
		name            string
		own, onTemplate pairs
		defaults        Defaults
		want, idle      string
	}{
		{name: "no annotation"},
		{name: "all", defaults: Defaults{All: true}, want: every},
		{name: "all, opted out", own: pairs{r + "/auto": "false"}, defaults: Defaults{All: true}},
		{name: "all, and a listed Secret", own: pairs{"secret." + r + "/reload": "db-extra"}, defaults: Defaults{All: true}, want: "configmap/app secret/db-extra secret/db/password secret/tls"},
		{name: "all, and search", own: pairs{r + "/search": "true"}, defaults: Defaults{All: true}, want: every},
		{name: "all, and one kind opted out", own: pairs{"secret." + r + "/auto": "false"}, defaults: Defaults{All: true}, want: "configmap/app"},
		{name: "all, opted out but for a list", own: pairs{r + "/auto": "false", "secret." + r + "/reload": "tls"}, defaults: Defaults{All: true}, want: "secret/tls"},
		{name: "all, less an excluded one", own: pairs{"secrets.exclude." + r + "/reload": "db"}, defaults: Defaults{All: true}, want: "configmap/app secret/tls"},
		{name: "an ignored kind", own: pairs{r + "/auto": "true"}, defaults: Defaults{IgnoredKind: consumers.Secret}, want: "configmap/app"},
		{name: "renamed", own: pairs{"example.com/auto": "true"}, defaults: renamedAuto, want: every},
		{name: "Wave's", own: pairs{wave: "true", w + "/extra-secrets": "db-extra, db"}, defaults: Defaults{Wave: true}, want: "configmap/app secret/db secret/db-extra secret/tls"},
		{name: "Wave's, not asked for", own: pairs{wave: "true"}, idle: wave},
		{name: "restart", own: pairs{OnChange: "restart"}, want: every},
		{name: "none", own: pairs{OnChange: "none", r + "/auto": "true"}},
		{name: "whole object", own: pairs{OnChange: "evict"}, defaults: Defaults{WholeObject: true}, want: "configmap/app secret/db secret/tls"},
		{name: "watch replaces and adds", own: pairs{Watch: "secret/tls/tls.crt,\nsecret/other"}, want: "configmap/app secret/db/password secret/other secret/tls/tls.crt"},
		{name: "ignore", own: pairs{OnChange: "restart", Ignore: "configmap/app secret/db/password secret/tls/ca.crt"}, want: "secret/tls!ca.crt"},
		{name: "auto", own: pairs{r + "/auto": "1"}, want: every},
		{name: "auto of a kind", own: pairs{"configmap." + r + "/auto": "True"}, want: "configmap/app"},
		{name: "search", own: pairs{r + "/search": "true"}, want: "secret/tls"},
		{name: "anchored name", own: pairs{"secret." + r + "/reload": "db"}, want: "secret/db/password"},
		{name: "pattern", own: pairs{"secret." + r + "/reload": ".*"}, want: "secret/db-extra secret/db/password secret/tls"},
		{name: "triggers are or-ed", own: pairs{"secret." + r + "/reload": "db", r + "/search": "true"}, want: "secret/db/password secret/tls"},
		{name: "exclude", own: pairs{r + "/auto": "true", "secrets.exclude." + r + "/reload": "db, t.*"}, want: "configmap/app secret/tls"},
		{name: "on the template", onTemplate: pairs{r + "/auto": "true"}, want: every},
		{name: "own beats the template", own: pairs{r + "/search": "true"}, onTemplate: pairs{r + "/auto": "true"}, want: "secret/tls", idle: r + "/auto"},
		{name: "Reloader chooses, on-change acts", own: pairs{"secret." + r + "/reload": "db", OnChange: "evict"}, want: "secret/db/password"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			p := Parse(test.own, test.onTemplate, test.defaults)
			var ids []string
			for _, trigger := range p.Triggers(uses, objects, nil) {
				ids = append(ids, trigger.ID())
			}
			slices.Sort(ids)
			if got := strings.Join(slices.Compact(ids), " "); got != test.want || annotationsOf(p.Problems) != test.idle {
				t.Errorf("got %q with %v, want %q", got, p.Problems, test.want)
			}
		})
	}
}

func TestDebounce(t *testing.T) {
	const pause = "deployment." + r + "/pause-period"
	for want, annotations := range map[time.Duration]pairs{
		time.Second: {Debounce: "-1s"}, 5 * time.Minute: {pause: "5m"}, 0: {pause: "5m", Debounce: "0s"},
		2 * time.Minute: {Debounce: "2 min"},
	} {
		if got := Parse(annotations, nil, Defaults{Debounce: time.Second}).Debounce; got != want {
			t.Errorf("%v gives %v, want %v", annotations, got, want)
		}
	}
}

func TestEachBadAnnotationIsNamedOnce(t *testing.T) {
	for name, value := range (pairs{
		OnChange: "Restart", Watch: "db", Ignore: "pod/x", Snapshot: "secret/db/key", Debounce: "5", prefix + "typo": "",
		r + "/auto": "yes", "secret." + r + "/reload": "db-(",
	}) {
		if problems := Parse(pairs{name: value}, nil, Defaults{}).Problems; len(problems) != 1 || problems[0].Annotation != name {
			t.Errorf("%s: %s gives %v", name, value, problems)
		}
	}
	if problems := Parse(nil, pairs{OnChange: "restart"}, Defaults{}).Problems; len(problems) != 1 {
		t.Errorf("an annotation on the template gives %v", problems)
	}
}
