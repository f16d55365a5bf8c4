package model

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

func TestUnprovenServerClosesTheGate(t *testing.T) {
	// It answers /readyz, so the roll goes on, but none of the gate's questions.
	mute := func(i *invocation) {
		i.refuse = func(made call) error {
			if made.service == probes && made.verb == "/api" && i.world.machineNamed(made.subject).group == 0 {
				return errUnreachable
			}
			return nil
		}
	}
	for _, override := range []bool{false, true} {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			c.wantStop(c.rotate(mute), fault.Refused, "1 API server could not be probed", "--allow-unproven-servers")
			c.wantSigner(kubernetesCA, original)
			c.options.Overrides.AllowUnprovenServers = override
			if override {
				c.wantSaid(c.finish(mute), "could not be probed")
			} else {
				c.finish()
			}
		})
	}
}

func TestReachThroughTheBalancerAlone(t *testing.T) {
	s := smallCluster()
	s.balancerOnly = true
	bothStrategies(t, s, func(c *cluster) {
		servers := map[string]bool{}
		for _, check := range c.finish().status.Proof {
			if strings.HasPrefix(check.Verifier, "API server") {
				servers[check.Verifier] = true
			}
			if strings.Contains(check.Verifier, "kubelet") && (check.Old != "unproven" || check.New != "unproven") {
				t.Errorf("a kubelet out of reach is reported as %+v", check)
			}
		}
		if len(servers) != s.masters {
			t.Errorf("the proof names %v", servers)
		}
	})
}

func TestJWKSThatIsNotPublished(t *testing.T) {
	simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
		c.wantStop(c.rotate(func(i *invocation) {
			i.edges.Apply = func(context.Context) error {
				c.with(func() {
					for _, change := range c.plan(nil)[1:] { // the first is the JWKS
						change.apply(c.world)
					}
				})
				return nil
			}
		}), fault.Refused, "JWKS")
		c.wantSigner(serviceAccount, original)
		c.finish()
	})
}

func slowSTS() (shape, rotation.Options) {
	s, options := smallCluster(), only("service-account")
	s.stsRefresh, options.STSRole = time.Hour, stsRole
	return s, options
}

func TestSTSWithACachedJWKS(t *testing.T) {
	s, options := slowSTS()
	simulate(t, s, options, func(c *cluster) {
		c.wantStop(c.rotate(), fault.Refused, "STS does not accept")
		c.wantSigner(serviceAccount, original)
		time.Sleep(time.Hour)
		c.wantSaid(c.finish(), "STS accepts the new key")
	})
	simulate(t, s, only("service-account"), func(c *cluster) { c.wantSaid(c.finish(), "unproven: that STS") })
}

func TestUnknownNode(t *testing.T) {
	t.Run("rejoined", func(t *testing.T) {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			var stranger *machine
			c.with(func() { stranger = c.joinByHand() })
			c.goal.nodeRolls = 2 // it rules the bridge out
			for range 2 {        // once to trust the new CA, once to use it
				c.wantStop(c.rotate(), fault.Refused, stranger.node.Name, "--abandon-nodes")
				c.with(func() {
					if !stranger.connected {
						t.Error("it was locked out")
					}
					c.terminate(stranger)
					stranger = c.joinByHand()
				})
				c.settle()
			}
			c.finish()
			if !stranger.connected {
				t.Error("it was locked out")
			}
		})
	})
	t.Run("joined under the bridge", func(t *testing.T) {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			var stranger *machine
			c.rotateUntil(phases.Stage)
			c.with(func() { stranger = c.joinByHand() })
			c.settle()
			c.wantStop(c.rotate(), fault.Refused, stranger.node.Name, "--abandon-nodes")
			c.with(func() {
				if !stranger.connected {
					t.Error("it was locked out")
				}
			})
		})
	})
	t.Run("abandoned", func(t *testing.T) {
		s := smallCluster()
		s.workloads = s.workloads[1:] // no DaemonSet, whose pod would be abandoned with it
		simulate(t, s, rotation.Options{Overrides: rotation.Overrides{AbandonNodes: true}}, func(c *cluster) {
			var stranger *machine
			c.with(func() { stranger = c.joinByHand() })
			c.goal.nodeRolls = 2
			c.wantSaid(c.finish(), stranger.node.Name)
		})
	})
}

func withPod(kind string, runsFor time.Duration) shape {
	s := smallCluster()
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(kind, "shop", "import"), replicas: 1, readsCA: true, token: true, runsFor: runsFor})
	return s
}

func TestUnmanagedPods(t *testing.T) {
	for name, test := range map[string]struct {
		kind    string
		options rotation.Options
	}{
		"a bare pod on a node that must go": {kube.Bare, graceful},
		"a bare pod with an old token":      {kube.Bare, only("service-account")},
		"a Job with an old token":           {kube.Job, only("service-account")},
	} {
		for _, force := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, forced %t", name, force), func(t *testing.T) {
				simulate(t, withPod(test.kind, 2*time.Hour), test.options, func(c *cluster) {
					c.wantStop(c.rotate(), fault.Refused, "shop/import-0", "--force-pods")
					c.wantOldStillTrusted(serviceAccount)
					c.options.Overrides.ForcePods = force
					if !force {
						time.Sleep(2 * time.Hour)
					}
					c.finish()
					if evicted := c.workloadNamed("import").evicted; (evicted > 0) != force {
						t.Errorf("with --force-pods=%t it was evicted %d times", force, evicted)
					}
				})
			})
		}
	}
}

func TestCopiesOfOldCredentials(t *testing.T) {
	const successor = original << 1
	ca := keyOf(kubernetesCA, original)
	for name, test := range map[string]struct {
		value  kube.Value
		signer keys // when the gate says no, if there is no bridge
	}{
		"the CA in a ConfigMap": {kube.Value{Kind: "ConfigMap", Data: ca.certificatePEM}, original},
		"a kubeconfig":          {kube.Value{Kind: "Secret", Data: []byte("certificate-authority-data: " + base64.StdEncoding.EncodeToString(ca.certificatePEM))}, original},
		"a webhook's bundle":    {kube.Value{Kind: "ValidatingWebhookConfiguration", Data: ca.certificatePEM, CABundle: true}, successor},
		"a certificate":         {kube.Value{Kind: "Secret", Data: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.leaf(0).Raw})}, successor},
		"a token":               {kube.Value{Kind: "Secret", Data: []byte("token: " + keyOf(serviceAccount, original).token("ci:deployer"))}, successor},
		"a static token":        {kube.Value{Kind: "Secret", Data: []byte(firstStaticToken(0))}, successor},
	} {
		for _, abandon := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, abandoned %t", name, abandon), func(t *testing.T) {
				simulate(t, smallCluster(), twoRolls, func(c *cluster) {
					test.value.Ref, test.value.Field = kube.Ref{Namespace: "shop", Name: "pasted"}, "data"
					c.with(func() { c.copies = []kube.Value{test.value} })
					c.wantStop(c.rotate(), fault.Refused, "shop/pasted", "--abandon-copies")
					c.wantSigner(kubernetesCA, test.signer)
					c.wantOldStillTrusted(kubernetesCA)
					c.options.Overrides.AbandonCopies = abandon
					if !abandon {
						c.with(func() { c.copies = nil })
					}
					c.finish()
				})
			})
		}
	}
}

func TestTokenSecretUsedFromOutside(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.with(func() { c.addSecret(kube.Ref{Namespace: "default", Name: "deployer"}).lastUsed = "1999-12-31" })
		c.wantStop(c.rotate(), fault.Refused, "default/deployer", "--revoke-external-tokens")
		if len(c.writes("kubernetes ReissueToken deployer")) > 0 {
			t.Fatal("it was revoked without consent")
		}
		c.options.Overrides.RevokeExternalTokens = true
		if status := c.finish().status; !slices.Contains(status.Tokens, "default/deployer") {
			t.Errorf("the record lists %v", status.Tokens)
		}
	})
}

func TestPendingChanges(t *testing.T) {
	bothStrategies(t, smallCluster(), func(c *cluster) {
		c.with(func() { c.pendingEdit = true })
		c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, "AutoscalingGroup/edited") })
		c.options.Overrides.ApplyPendingChanges = true
		if !c.goal.emergency { // a graceful rotation does not begin on them even so
			c.wantStop(c.rotate(), fault.Refused, "AutoscalingGroup/edited")
			c.with(c.updateNow)
		}
		c.finish()
	})
}

func TestSpecEditedDuringTheRotation(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.onWrite("ec2 Terminate", 1, func() {
			c.pendingEdit = true
			c.put(configBase+"/instancegroup/nodes", document("InstanceGroup", "nodes", "role: Node, machineType: m5.large"))
		})
		for range 2 { // in the run, then in the next one's preflight
			c.wantStop(c.rotate(), fault.Refused, "--apply-pending-changes")
			if !c.pendingEdit {
				t.Fatal("the edit was applied unasked")
			}
		}
		c.options.Overrides.ApplyPendingChanges = true
		c.finish()
	})
}
