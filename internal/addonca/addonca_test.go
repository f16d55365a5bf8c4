package addonca_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/addonca"
	"rotator/internal/chain"
	"rotator/internal/kube"
)

const host = "hook.kube-system.svc"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func like(name string, isCA bool) *x509.Certificate {
	certificate := &x509.Certificate{
		RawSubject: must(asn1.Marshal(pkix.Name{CommonName: name}.ToRDNSequence())), PublicKey: &ecdsa.PublicKey{Curve: elliptic.P256()},
		DNSNames: []string{name}, NotAfter: time.Time{}.Add(time.Hour), IsCA: isCA,
	}
	if isCA {
		certificate.KeyUsage = x509.KeyUsageCertSign
	}
	return certificate
}

func newCA(name string) chain.Pair { return must(chain.NewRoot(like(name, true), time.Hour)) }

func secret(name string, pair chain.Pair, trusts ...*x509.Certificate) kube.Secret {
	return kube.Secret{Ref: kube.Ref{Namespace: "kube-system", Name: name}, Data: map[string][]byte{
		"tls.crt": chain.Encode(pair.Chain...), "tls.key": must(chain.EncodeKey(pair.Key)), "ca.crt": chain.Encode(trusts...),
	}}
}

// world is an add-on with a webhook, whose pods load their certificate when they please, and cert-manager.
type world struct {
	addonca.Objects
	t         *testing.T
	random    *rand.Rand
	old, next chain.Pair
	served    [2][]byte
	accepted  map[[2]string]bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), old: newCA("addon"), next: newCA("addon"), accepted: map[[2]string]bool{}}
	w.Secrets = []kube.Secret{secret("addon-ca", w.old), secret("hook", must(w.old.Reissue(like(host, false))), w.old.Chain...)}
	w.Bundles = []kube.CABundles{{Name: "hook", Fields: map[string][]byte{"/": chain.Encode(w.old.Chain...)}, Hosts: map[string]string{"/": host}}}
	w.restartPods()
	return w
}

func (w *world) restartPods() {
	w.served = [2][]byte{w.Secrets[1].Data["tls.crt"], w.Secrets[1].Data["tls.crt"]}
}

func believed(sent, bundle []byte) error {
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(bundle)
	options.Intermediates.AppendCertsFromPEM(sent)
	_, err := chain.Parse(sent)[0].Verify(options)
	return err
}

// live lets others act, and fails if any pod is refused before or after.
func (w *world) live() {
	for range 3 {
		for _, sent := range w.served {
			for _, bundle := range [][]byte{w.Bundles[0].Fields["/"], w.Secrets[1].Data["ca.crt"]} {
				if pair := [2]string{string(sent), string(bundle)}; !w.accepted[pair] {
					if err := believed(sent, bundle); err != nil {
						w.t.Fatal(err)
					}
					w.accepted[pair] = true
				}
			}
		}
		switch w.random.IntN(8) {
		case 0: // cert-manager renews: the chain is the issuer's without its root, and the root is the whole bundle
			ca := w.Secrets[0].Data
			issuer := must(chain.ParsePair(ca["tls.crt"], ca["tls.key"]))
			leaf, top := must(issuer.Reissue(like(host, false))), len(issuer.Chain)-1
			leaf.Chain = append(leaf.Chain, issuer.Chain[:top]...)
			w.Secrets[1] = secret("hook", leaf, issuer.Chain[top])
			w.Secrets[1].Version = fmt.Sprint(w.random.Int())
		case 1, 2: // its injector copies the bundle
			w.Bundles[0].Fields["/"], w.Bundles[0].Version = w.Secrets[1].Data["ca.crt"], fmt.Sprint(w.random.Int())
		case 3:
			w.served[w.random.IntN(2)] = w.Secrets[1].Data["tls.crt"]
		}
	}
}

// reach makes at most so many rounds of writes towards a goal, and reports whether it holds.
func (w *world) reach(change addonca.Change, goal addonca.Step, rounds int) bool {
	for range rounds {
		cas, _ := w.CAs()
		change.CA = cas[0]
		writes := must(change.Next(w.Objects, goal))
		if len(writes.Names()) == 0 {
			return true
		}
		for _, write := range writes.Secrets {
			// No order survives a renewal between the look and the write that ends the bridge, with a second right after.
			if goal != addonca.Unbridge || write.Ref != change.Ref {
				w.live()
			}
			if live := w.Secrets[slices.IndexFunc(w.Secrets, func(s kube.Secret) bool { return s.Ref == write.Ref })]; live.Version == write.Version {
				maps.Copy(live.Data, write.Data)
			}
		}
		for _, write := range writes.Bundles {
			w.live()
			if w.Bundles[0].Version == write.Version {
				maps.Copy(w.Bundles[0].Fields, write.Fields)
			}
		}
		w.live()
	}
	return false
}

// walk goes the way of a rotation for at most so many rounds in each phase, and returns how many phases it finished.
func (w *world) walk(change addonca.Change, rounds ...int) int {
	for i, goal := range []addonca.Step{addonca.Widen, addonca.Reissue, addonca.Unbridge} {
		if !w.reach(change, goal, rounds[i]) {
			return i
		}
		if goal == addonca.Reissue {
			w.restartPods()
		}
	}
	return 3
}

func (w *world) expectOnly(kept, gone chain.Pair) {
	w.t.Helper()
	root := string(chain.Encode(kept.Chain...))
	for _, got := range [][]byte{w.Secrets[0].Data["tls.crt"], w.Secrets[1].Data["ca.crt"], w.Bundles[0].Fields["/"]} {
		if string(got) != root {
			w.t.Errorf("an object has %d certificates, and not the one CA", len(chain.Parse(got)))
		}
	}
	if believed(w.Secrets[1].Data["tls.crt"], chain.Encode(gone.Chain...)) == nil {
		w.t.Error("the chain still leads to the outgoing CA")
	}
}

func TestNoServerIsRefusedOnTheWayThereOrBackFromAnywhere(t *testing.T) {
	seeds := uint64(100)
	if testing.Short() {
		seeds = 16
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, rounds := newWorld(t, seed), []int{99, 99, 99, 99}
			rounds[seed%4] = w.random.IntN(4)
			finished := w.walk(addonca.Change{Outgoing: w.old, Incoming: w.next, Bridged: true}, rounds...)
			if finished == 3 {
				w.expectOnly(w.next, w.old)
			}
			if w.walk(addonca.Change{Outgoing: w.next, Incoming: w.old, Bridged: finished >= 2}, 99, 99, 99) != 3 {
				t.Fatal("the way back does not end")
			}
			w.expectOnly(w.old, w.next)
		})
	}
}

func TestNarrowingDropsEveryEarlierGenerationAndKeepsOtherCAs(t *testing.T) {
	w, other := newWorld(t, 0), newCA("other")
	w.Secrets = []kube.Secret{secret("addon-ca", w.next)}
	w.Bundles[0].Fields = map[string][]byte{
		"/":      chain.Encode(slices.Concat(w.old.Chain, other.Chain, newCA("addon").Chain, w.next.Chain)...),
		"/other": chain.Encode(other.Chain...),
	}
	cas, _ := w.CAs()
	fields := must(addonca.Change{CA: cas[0], Outgoing: w.old, Incoming: w.next}.Next(w.Objects, addonca.Narrow)).Bundles[0].Fields
	if len(fields) != 1 || string(fields["/"]) != string(chain.Encode(other.Chain[0], w.next.Chain[0])) {
		t.Errorf("%d fields change, and the first gets %d CAs", len(fields), len(chain.Parse(fields["/"])))
	}
}

func TestWhatIsLeftAloneAndWhatStandsInTheWay(t *testing.T) {
	add := func(secret func(*world) kube.Secret) func(*world) {
		return func(w *world) { w.Secrets = append(w.Secrets, secret(w)) }
	}
	for want, change := range map[string]func(*world){
		"":                            func(*world) {},
		"kOps did not make it":        add(func(*world) kube.Secret { return secret("cilium-ca", newCA("Cilium CA")) }),
		"holds no CA's certificate":   add(func(*world) kube.Secret { return kube.Secret{Ref: kube.Ref{Namespace: "kube-system", Name: "x-ca"}} }),
		"a copy of addon-ca":          add(func(w *world) kube.Secret { return secret("copy", w.old) }),
		"a CA of its own":             add(func(w *world) kube.Secret { return secret("sub", must(w.old.Reissue(like("sub", true)))) }),
		"is not its certificate's":    func(w *world) { w.Secrets[0].Data["tls.key"] = must(chain.EncodeKey(w.next.Key)) },
		"pins a server's own":         func(w *world) { w.Bundles[0].Fields["/"] = w.served[0] },
		"a certificate for other.svc": func(w *world) { w.Bundles[0].Hosts["/"] = "other.svc" },
		"cert-manager issues": add(func(*world) kube.Secret {
			own := secret("own-ca", newCA("own"))
			own.Annotations = map[string]string{"cert-manager.io/certificate-name": "own"}
			return own
		}),
	} {
		w := newWorld(t, 0)
		change(w)
		cas, others := w.CAs()
		got := append(others, w.Obstacles(cas[0])...)
		if len(cas) != 1 || len(got) != min(len(want), 1) || want != "" && !strings.Contains(got[0].Reason, want) {
			t.Errorf("want one CA and %q, got %d and %v", want, len(cas), got)
		}
	}
}
