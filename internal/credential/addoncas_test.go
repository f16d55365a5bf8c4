package credential

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/chain"
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

func clusterWithAddon(t *testing.T) *optInCluster {
	c := newOptInCluster(t, addonCAsName, "")
	like := func(name string, isCA bool) *x509.Certificate {
		subject, err := asn1.Marshal(pkix.Name{CommonName: name}.ToRDNSequence())
		c.must(err)
		return &x509.Certificate{RawSubject: subject, PublicKey: ed25519.PublicKey{}, IsCA: isCA, NotAfter: time.Time{}.Add(time.Hour)}
	}
	ca, err := chain.NewRoot(like("addon", true), time.Hour)
	c.must(err)
	leaf, err := ca.Reissue(like("hook", false))
	c.must(err)
	for name, pair := range map[string]chain.Pair{"addon-ca": ca, "hook": leaf} {
		key, err := chain.EncodeKey(pair.Key)
		c.must(err)
		ref := kube.Ref{Namespace: "kube-system", Name: name}
		c.secrets[ref] = kube.Secret{Ref: ref, Data: map[string][]byte{"tls.crt": chain.Encode(pair.Chain...), "tls.key": key}}
	}
	c.nodes = []kube.Node{{Name: "node", Ready: true}}
	c.pods = []kube.Pod{
		{Ref: kube.Ref{Namespace: "kube-system", Name: "server"}, Node: "node", Secrets: []string{"hook"}, ScheduledAt: c.now},
		{Ref: kube.Ref{Namespace: "elsewhere", Name: "other"}, Node: "node", Secrets: []string{"hook"}, ScheduledAt: c.now},
	}
	return c
}

func TestAnAddonsPodsAreStaleUntilTheyStartWithTheIncomingCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clusterWithAddon(t)
		expectStale := func(want int, when string) {
			t.Helper()
			if stale, err := c.run().StalePods(t.Context(), phases.NodesNarrowed); err != nil || len(stale) != want {
				t.Errorf("%s, %d pods are stale: %v", when, len(stale), err)
			}
		}
		c.expectFindings("")
		expectStale(1, "in the dry run")
		c.deliver(phases.Staged)
		forward := *c.state
		c.rollBack()
		c.deliver(phases.Final)
		expectStale(0, "back from stage")

		*c.state = forward
		c.pods[0].ScheduledAt = c.tick()
		c.deliver(phases.Promoted)
		expectStale(1, "after promote")
		if got := c.oldWorksIn(); !slices.Equal(got, []string{"Secret kube-system/addon-ca", "pod kube-system/server"}) {
			t.Errorf("after promote, the old CA works in %v", got)
		}
		c.pods[0].ScheduledAt = c.tick()
		c.deliver(phases.Final)
		expectStale(0, "after its restart")
		if got := c.oldWorksIn(); got != nil {
			t.Errorf("at the end, the old CA works in %v", got)
		}
		c.rollBack()
		c.deliver(phases.Promoted)
		expectStale(1, "on the way back")
	})
}

func TestAnAddonsCertificateThatNoPodMountsIsNamed(t *testing.T) {
	c := clusterWithAddon(t)
	c.pods = nil
	c.expectFindings("addon-certificate-unmounted")
	clear(c.secrets)
	c.expectFindings("addon-cas-absent")
}
