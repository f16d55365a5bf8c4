package handout

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/copies"
	"rotator/internal/kube"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const ca, accounts = phases.KubernetesCA, phases.ServiceAccount

// rotating goes from the key 1 to the key 2 of both keysets.
func rotating(strategy phases.Strategy, passed ...phases.Name) Rotation {
	swap := Swap{Incoming: "2", Outgoing: []string{"1"}}
	r := Rotation{Strategy: strategy, Credentials: []string{ca, accounts, phases.Tokens}, Keys: map[string]Swap{ca: swap, accounts: swap}, Ended: map[phases.Name]time.Time{}}
	for _, phase := range passed {
		r.Ended[phase] = noon
	}
	return r
}

func TestEnd(t *testing.T) {
	key := pki.Key{Certificate: &x509.Certificate{NotAfter: noon.Add(time.Hour)}}
	for _, c := range []struct {
		now           time.Time
		asked, wanted time.Duration
		warning       string
	}{
		{noon, time.Minute, time.Minute, ""},
		{noon, time.Hour, time.Hour, ""},
		{noon, 20 * 365 * 24 * time.Hour, time.Hour, "capped at 2027-03-01 13:00:00 UTC"},
		{noon.Add(2 * time.Hour), time.Hour, time.Hour, "the CA expired"},
	} {
		end, warning := End(key, c.now, c.asked)
		if end.Sub(c.now) != c.wanted || !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%v: got %v, %q", c, end, warning)
		}
	}
}

func TestBreaks(t *testing.T) {
	graceful, both := rotating(phases.Graceful), []string{"1", "2"}
	onlyAccounts := Rotation{Strategy: phases.Graceful, Keys: map[string]Swap{accounts: graceful.Keys[accounts]}}
	for name, c := range map[string]struct {
		rotation Rotation
		record   Record
		want     string
	}{
		"no rotation":          {Rotation{}, Record{Keyset: ca, KeyID: "1", Trusts: both[:1]}, ""},
		"only the old CA":      {graceful, Record{Keyset: ca, KeyID: "1", Trusts: both[:1]}, "promote, print another after stage"},
		"no user, the old CA":  {graceful, Record{Trusts: both[:1]}, "promote, print another after stage"},
		"no user, both CAs":    {graceful, Record{Trusts: both}, ""},
		"an old certificate":   {graceful, Record{Keyset: ca, KeyID: "1", Trusts: both}, "distrust, print another after stage"},
		"a new certificate":    {graceful, Record{Keyset: ca, KeyID: "2", Trusts: both}, ""},
		"an old token":         {graceful, Record{Keyset: accounts, KeyID: "1", Trusts: both}, "distrust, print another after promote"},
		"a new token":          {graceful, Record{Keyset: accounts, KeyID: "2", Trusts: both[1:]}, ""},
		"another key's turn":   {onlyAccounts, Record{Keyset: ca, KeyID: "1", Trusts: both[:1]}, ""},
		"old, in an emergency": {rotating(phases.Emergency), Record{Keyset: ca, KeyID: "1", Trusts: both}, "masters, print another after masters"},
	} {
		got := ""
		if broken, breaks := c.rotation.Breaks(c.record); breaks {
			got = fmt.Sprintf("%s, %s", broken.Phase, broken.Remedy)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestStanding(t *testing.T) {
	record := Record{Keyset: ca, KeyID: "1", Trusts: []string{"1", "2"}, ExpiresAt: noon.Add(time.Hour)}
	trusted, distrusted := pki.Keyset{Keys: []pki.Key{{ID: "1"}}}, pki.Keyset{Keys: []pki.Key{{ID: "1", DistrustedAt: noon}}}
	for name, c := range map[string]struct {
		keyset   pki.Keyset
		rotation Rotation
		now      time.Time
		want     string
	}{
		"at rest":                  {trusted, Rotation{}, noon, "valid "},
		"past its end":             {trusted, rotating(phases.Graceful), noon.Add(time.Hour), "expired "},
		"while masters still roll": {distrusted, rotating(phases.Graceful, phases.Reissue), noon, "valid distrust"},
		"after distrust":           {distrusted, rotating(phases.Graceful, phases.Distrust), noon, "revoked "},
		"by an earlier rotation":   {distrusted, Rotation{}, noon, "revoked "},
	} {
		if got := Standing(record, c.keyset, c.rotation, c.now); string(got.State)+" "+got.BreaksAt != c.want {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

type cluster struct {
	pods    []kube.Pod
	secrets []kube.TokenSecret
	values  []kube.Value
}

func (c cluster) Pods() []kube.Pod                                         { return c.pods }
func (c cluster) TokenSecrets(context.Context) ([]kube.TokenSecret, error) { return c.secrets, nil }

func (c cluster) Values(_ context.Context, visit func(kube.Value)) error {
	for _, value := range c.values {
		visit(value)
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOutside(t *testing.T) {
	keys := []pki.Key{must(pki.NewKey(ca, "1")), must(pki.NewKey(ca, "2"))}
	signers := []pki.Key{must(pki.NewKey(accounts, "1")), must(pki.NewKey(accounts, "2"))}
	oldToken, newToken := must(signers[0].SignToken([]byte(`{"jti":"a"}`))), must(signers[1].SignToken([]byte(`{"jti":"b"}`)))
	ref := func(name string) kube.Ref { return kube.Ref{Namespace: "ci", Name: name} }
	config := must(Kubeconfig("c", kube.Endpoint{}, keys, must(Certificate(keys[0], "ada", nil, time.Now().Add(time.Hour)))))
	const static = "0123456789abcdefghijklmnopqrstuv"
	in := cluster{
		pods: []kube.Pod{{Ref: ref("pod"), Secrets: []string{"mounted"}}},
		secrets: []kube.TokenSecret{
			{Ref: ref("old"), Token: oldToken, LastUsed: "2027-03-01"}, {Ref: ref("second"), Token: newToken, LastUsed: "2027-03-01"},
			{Ref: ref("mounted"), Token: oldToken, LastUsed: "2027-03-01"}, {Ref: ref("unused"), Token: oldToken},
		},
		values: []kube.Value{
			{Kind: "ConfigMap", Ref: ref("lone"), Data: pki.Bundle(keys[:1])}, {Kind: "ConfigMap", Ref: ref("lone"), Data: pki.Bundle(keys[:1])},
			{Kind: "ConfigMap", Ref: ref("both"), Data: pki.Bundle(keys)}, {Kind: "Webhook", Ref: ref("hook"), Data: pki.Bundle(keys[:1]), CABundle: true},
			{Kind: "Secret", Ref: ref("config"), Data: config}, {Kind: "Secret", Ref: ref("token"), Data: []byte(oldToken)},
			{Kind: "Secret", Ref: ref("static"), Data: []byte(static)}, {Kind: "Secret", Ref: ref("other"), Data: []byte("nothing")},
		},
	}
	keysets := map[string]pki.Keyset{ca: {Name: ca, Keys: keys}, accounts: {Name: accounts, Keys: signers}}
	account := Token(keysets[accounts], ref("deployer"), oldToken, noon.Add(time.Hour)).Record
	account.Trusts = []string{"1", "2"}
	if account.CredentialID != "JTI=a" || account.KeyID != "1" {
		t.Errorf("the token was recorded as %+v", account)
	}
	for _, c := range []struct {
		credential string
		rotation   Rotation
		want       []string
	}{
		{ca, rotating(phases.Graceful), []string{
			"ci/both current the certificate of", "ci/lone stale breaks at promote", "ci/config stale breaks at distrust", "ci/hook stale breaks at distrust",
			"system:serviceaccount:ci:deployer stale breaks at distrust",
		}},
		{accounts, Rotation{}, []string{"ci/old current last used", "ci/second current last used", "ci/token current a token from the present", "system:serviceaccount:ci:deployer current"}},
		{accounts, rotating(phases.Graceful), []string{
			"ci/old stale breaks at reissue", "ci/second current", "ci/token stale breaks at distrust", "system:serviceaccount:ci:deployer stale breaks at distrust",
		}},
		{phases.Tokens, rotating(phases.Graceful), []string{"ci/static stale breaks at distrust"}},
		{phases.LeafCerts, rotating(phases.Graceful), nil},
	} {
		search := Outside{Credential: c.credential, Rotation: c.rotation, Keysets: keysets, Records: []Record{account}, Now: noon}
		if c.credential == phases.Tokens {
			search.StaticTokens = []copies.StaticToken{{Name: "admin", Value: []byte(static)}}
		}
		var got []string
		for _, holder := range must(search.Find(t.Context(), in)) {
			got = append(got, fmt.Sprintf("%s %s %s", holder.Name, holder.State, holder.Detail))
		}
		if !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%s: got\n%s", c.credential, strings.Join(got, "\n"))
		}
	}
}
