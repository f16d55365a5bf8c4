package model

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

// convicted lists the credentials of which verify finds that the old one works, and fails if it then passes.
func (c *cluster) convicted() (names []string) {
	c.t.Helper()
	proof, err := look(c, rotation.Verify)
	for _, check := range proof.Checks {
		if check.Old == report.Accepted && !slices.Contains(names, check.Credential) {
			names = append(names, check.Credential)
		}
	}
	if (fault.KindOf(err) == fault.Refused) != (names != nil) {
		c.t.Errorf("verify found %v, and said: %v", names, err)
	}
	return names
}

func (c *cluster) wantConvicted(want ...string) {
	c.t.Helper()
	if got := c.convicted(); !slices.Equal(got, want) {
		c.t.Errorf("verify blames %v, want %v", got, want)
	}
}

func TestEveryDistrustedCALeavesTheAggregationConfigMap(t *testing.T) {
	bothStrategies(t, smallCluster(), func(c *cluster) {
		// One was distrusted by hand, and one deleted from its keyset.
		leftOver := func() {
			c.aggregation.clients, c.aggregation.requestHeaders = c.aggregation.clients|foreign, c.aggregation.requestHeaders|foreign
		}
		c.with(func() {
			set := c.keyset(kubernetesCA)
			set.all, set.ids = set.all|foreign, map[keys]string{original: "1", foreign: "0"}
			c.writeKeyset(kubernetesCA, set)
			leftOver()
		})
		c.goal = c.begin(c.options)
		c.finish()
		if left := c.aggregation; left.clients != original<<1 || left.requestHeaders != original<<1 {
			t.Errorf("the ConfigMap has %v and %v", left.clients, left.requestHeaders)
		}
		c.wantConvicted()
		c.with(leftOver)
		c.wantConvicted("apiserver-aggregator-ca", "kubernetes-ca")
	})
}

func TestVerifyBlamesTheCredentialThatIsOld(t *testing.T) {
	s := smallCluster()
	s.balancerOnly = true // no kubelet can be asked
	simulate(t, s, rotation.Options{NodeRolls: 3}, func(c *cluster) {
		c.finish()
		c.with(func() {
			wider := c.keyset(etcdPeersCA)
			wider.trusts |= original
			c.writeKeyset(etcdPeersCA, wider)
			c.updateNow()
		})
		c.replaceByHand(func(m *machine) bool { return m.alive() && c.groups[m.group].name == "control-plane-1" })
		c.wantConvicted("etcd-peers-ca-main")
	})
	simulate(t, s, rotation.Options{NodeRolls: 3}, func(c *cluster) {
		// The masters are done, and the nodes still trust the old CA.
		c.rotateUntil(phases.Reissue)
		c.onWrite("ec2 Detach", 1, func() { c.processes[0].kill() })
		c.rotate()
		c.wantConvicted("apiserver-aggregator-ca", "kubernetes-ca") // the first is still in the ConfigMap
	})
}

func TestVerifyDoesNotPassASecretThatHasYetToChange(t *testing.T) {
	s := smallCluster()
	s.tokenFile = false
	simulate(t, s, only("tokens", "encryption-key"), func(c *cluster) {
		c.rotateUntil(phases.Reissue)
		c.wantConvicted("tokens", "encryption-key")
		c.finish()
		c.wantConvicted()
	})
}

func TestTokensAloneHaveAGate(t *testing.T) {
	simulate(t, smallCluster(), only("tokens"), func(c *cluster) {
		before := c.writes("s3 Put secrets")
		c.with(func() { c.machines[c.masters[0]].unreachable = true })
		if r := c.rotate(); r.err == nil || len(c.writes("s3 Put secrets")) > len(before) {
			t.Fatalf("with a master unwell the tokens changed: %v", r.err)
		}
	})
	simulate(t, smallCluster(), only("tokens"), func(c *cluster) {
		c.with(func() {
			c.copies = []kube.Value{{Kind: "Secret", Ref: kube.Ref{Namespace: "shop", Name: "pasted"}, Field: "data", Data: []byte(firstStaticToken(0))}}
		})
		c.wantStop(c.rotate(), fault.Refused, "shop/pasted", "--abandon-copies")
		c.with(func() { c.copies = nil })
		c.finish()
	})
}

// refusingRewrites is a cluster with a webhook that lets one Secret not be updated.
type refusingRewrites struct{ kube.Cluster }

func (refusingRewrites) Rewrite(context.Context, []string) (int, error) {
	return 0, fault.Failed.Errorf("secrets shop/picky is refused").WithHint("let it be updated")
}

func (refusingRewrites) TryRewrite(context.Context, []string, time.Duration) (kube.RewriteTrial, error) {
	return kube.RewriteTrial{Tried: 2000, Skipped: 5, Refused: []kube.Obstacle{{Name: "secrets shop/picky", Reason: "which gets 404"}}}, nil
}

func TestTheOutgoingEncryptionKeyStaysUntilAllIsRewritten(t *testing.T) {
	refusing := func(i *invocation) { i.edges.Kube = refusingRewrites{i.edges.Kube} }
	wantStopped := func(c *cluster, r result) {
		c.t.Helper()
		c.wantStop(r, fault.Failed, "shop/picky")
		if trusted := c.storedKeyset(encryptionKey).trusts; trusted.count() != 2 {
			c.t.Fatalf("the config has %v", trusted)
		}
	}
	bothStrategies(t, smallCluster(), func(c *cluster) {
		r := c.rotate(refusing)
		wantStopped(c, r)
		c.wantSaid(r, "the rotation will stop for this")
		c.wantSaid(r, "Not tried: 5 more")
		c.finish()
	})
	t.Run("rollback", func(t *testing.T) {
		simulate(t, smallCluster(), only("encryption-key"), func(c *cluster) {
			c.finish()
			wantStopped(c, c.runWith(backwards, refusing))
			c.rollBackToTheEnd()
		})
	})
	t.Run("rollback before the new key wrote", func(t *testing.T) {
		simulate(t, smallCluster(), only("encryption-key"), func(c *cluster) {
			c.rotateUntil(phases.Stage)
			c.rollBackToTheEnd(refusing)
		})
	})
	t.Run("after a rewrite by the first release", func(t *testing.T) {
		simulate(t, smallCluster(), only("encryption-key"), func(c *cluster) {
			c.rotateUntil(phases.Reissue)
			c.asTheFirstReleaseWroteIt()
			wantStopped(c, c.rotate(refusing))
			c.finish()
		})
	})
}

// forgetfulStore lists nothing whose URL has this part.
type forgetfulStore struct {
	store.Store
	part string
}

func (s forgetfulStore) List(ctx context.Context, folder string) ([]string, error) {
	urls, err := s.Store.List(ctx, folder)
	return slices.DeleteFunc(urls, func(url string) bool { return strings.Contains(url, s.part) }), err
}

func TestAListingThatLeavesFilesOutStopsTheRun(t *testing.T) {
	for part, named := range map[string]string{
		"/secrets/": "admin", "/secrets/encryptionconfig": "encryptionconfig", "/pki/": "service-account",
		"/instancegroup/": "control-plane-0", "/instancegroup/nodes": "nodes", "/" + clusterName + "/": "admin",
	} {
		t.Run(strings.Trim(part, "/"), func(t *testing.T) {
			bothStrategies(t, smallCluster(), func(c *cluster) {
				forget := func(ctx context.Context, edges *rotation.Edges) {
					edges.Store = forgetfulStore{edges.Store, part}
					edges.Cluster = must(kops.Open(ctx, edges.Store, stateStore, clusterName))
				}
				c.wantNoWrite(func() {
					c.wantStop(c.rotate(func(i *invocation) { forget(i.ctx, &i.edges) }), fault.Refused, "listing leaves out", named)
				})
				c.finish()
				if _, err := look(c, func(ctx context.Context, edges rotation.Edges) (report.Proof, error) {
					forget(ctx, &edges)
					return rotation.Verify(ctx, edges)
				}); err == nil {
					t.Error("verify passed")
				}
			})
		})
	}
}

// pickyRole is STS for a role that takes one audience, and answers others with this error.
type pickyRole struct {
	probe.STS
	audience  string
	otherwise error
}

func (r pickyRole) AssumeRole(ctx context.Context, role, token string) error {
	if claims := must(base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])); !strings.Contains(string(claims), `"aud":["`+r.audience+`"]`) {
		return r.otherwise
	}
	return r.STS.AssumeRole(ctx, role, token)
}

type annotatedAccounts struct {
	kube.Cluster
	audience string
}

func (a annotatedAccounts) STSAudience(context.Context, kube.Ref) (string, error) {
	return a.audience, nil
}

func TestSTSBlamesTheNewKeyOnlyForItself(t *testing.T) {
	for name, test := range map[string]struct {
		takes, annotated string
		otherwise        error
		said             string
	}{
		"the account's audience":   {"payments", "payments", probe.ErrTokenRefused, "STS accepts the new key for"},
		"the webhook's default":    {"sts.amazonaws.com", "", errDenied, "STS accepts the new key for"},
		"an audience nobody names": {"payments", "", probe.ErrTokenRefused, "it refuses the present key too"},
		"a policy for another":     {"payments", "", errDenied, "check the role's trust policy"},
	} {
		t.Run(name, func(t *testing.T) {
			s, options := slowSTS()
			simulate(t, s, options, func(c *cluster) {
				picky := func(i *invocation) {
					i.edges.STS, i.edges.Kube = pickyRole{i.edges.STS, test.takes, test.otherwise}, annotatedAccounts{i.edges.Kube, test.annotated}
				}
				c.rotateUntil(phases.Stage)
				if strings.HasPrefix(test.said, "STS accepts") {
					c.wantStop(c.rotate(picky), fault.Refused, "STS does not accept")
				}
				time.Sleep(time.Hour)
				c.wantSaid(c.finish(picky), test.said)
			})
		})
	}
}

// discoveryService publishes the keys of every master that has booted, but for those that were removed from it.
type discoveryService struct {
	probe.Transport
	world   *world
	removed *bool
}

func (d discoveryService) Do(ctx context.Context, request probe.Request) (probe.Response, error) {
	if request.Target != probe.Issuer {
		return d.Transport.Do(ctx, request)
	}
	if request.Address+request.Path != "https://discovery.example.com/universe/openid/v1/jwks" {
		return probe.Response{}, errors.New("no such issuer")
	}
	var registered keys
	d.world.with(func() {
		for _, m := range d.world.machines {
			if m.role == kops.ControlPlane && (m.alive() || !*d.removed) {
				registered |= m.credentials[serviceAccount].trusts
			}
		}
	})
	return probe.Response{Status: http.StatusOK, Body: jwksOf(registered)}, nil
}

func TestTheDiscoveryServiceKeepsTheOldKey(t *testing.T) {
	s := smallCluster()
	s.discovery = false
	simulate(t, s, only("service-account"), func(c *cluster) {
		c.with(func() {
			spec := strings.Replace(string(c.objects[configBase+"/config"].data), "spec: {", `spec: {serviceAccountIssuerDiscovery: {discoveryService: {url: "https://discovery.example.com/universe"}}, `, 1)
			c.put(configBase+"/config", []byte(spec))
		})
		removed := false
		service := func(i *invocation) { i.edges.Probe = discoveryService{i.edges.Probe, c.world, &removed} }
		if foreseen := findingOf(c.preview(c.options), "discovery-service-keeps-keys"); foreseen.Phase != "verify" {
			t.Errorf("the dry run foresees %+v", foreseen)
		}
		r := c.rotate(service)
		c.wantStop(r, fault.Refused, "cannot verify", "discovery service", "DiscoveryEndpoint")
		c.wantSaid(r, "unproven: that STS")
		removed = true
		if proof := c.finish(service).status.Proof; !slices.ContainsFunc(proof, func(check report.Check) bool {
			return check.Verifier == "discovery service" && check.Old == report.Refused && check.New == report.Accepted
		}) {
			t.Errorf("the proof is %+v", proof)
		}
	})
}
