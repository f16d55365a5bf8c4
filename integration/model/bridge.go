package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"rotator/internal/chain"
	"rotator/internal/kube"
)

// bridge is a certificate for one key of kubernetes-ca, signed by another. The zero value is none.
type bridge struct{ from, to keys }

// bridgeIn reads a certificate that is no key's own.
func bridgeIn(certificatePEM []byte) bridge {
	certificates := chain.Parse(certificatePEM)
	if len(certificates) != 1 {
		return bridge{}
	}
	certificate, subjects := certificates[0], pool().bySubject[kubernetesCA]
	b := bridge{subjects[string(certificate.RawIssuer)], subjects[string(certificate.RawSubject)]}
	if b.from == 0 || b.to == 0 || b.from == b.to {
		return bridge{}
	}
	// OpenSSL goes by the authority's key ID, and Go by the signature.
	from, to := keyOf(kubernetesCA, b.from).Certificate, keyOf(kubernetesCA, b.to).Certificate
	if !bytes.Equal(certificate.AuthorityKeyId, from.SubjectKeyId) || !chain.SameKey(certificate, to) || !chain.SignedBy(certificate, from) {
		return bridge{}
	}
	return b
}

// certificate stands for whichever bridge between these keys was made.
func (b bridge) certificate() *x509.Certificate {
	from, to := keyOf(kubernetesCA, b.from), keyOf(kubernetesCA, b.to)
	return signedOnce(from, fmt.Sprint("bridge ", b.to), func() *x509.Certificate {
		return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, to.Certificate, from.Certificate, to.Private.Public(), from.Private))))
	})
}

// bundle is what kOps renders of a keyset, which takes in the bridge.
func (s keyset) bundle(name credential) []byte {
	data := bundle(name, s.trusts)
	if s.bridge != (bridge{}) {
		data = append(data, chain.Encode(s.bridge.certificate())...)
	}
	return data
}

// sends is the bridge of a master that signs with this key. nodeup reads it from the store, late in the boot.
func (w *world) sends(m *machine, signer keys) bridge {
	b := w.keyset(kubernetesCA).bridge
	if m != nil && m.booted() {
		b = m.bridge
	}
	if b.to != signer {
		return bridge{}
	}
	return b
}

// believes reports whether a client accepts an API server's chain.
func (w *world) believes(client *credentials, master *machine) bool {
	signer := master.credentials[kubernetesCA].signs
	return client.accepts(kubernetesCA, signer) || client.accepts(kubernetesCA, w.sends(master, signer).from)
}

// commonBridge is the one that every master which signs with its key sends, or would if it booted now.
func (w *world) commonBridge() (common bridge) {
	if !w.rules.bridged {
		return bridge{}
	}
	var bare keys
	w.visitMachines(func(p party) {
		if p.kind != masterParty {
			return
		}
		m, _ := p.who.(*machine)
		signer := p.credentials[kubernetesCA].signs
		if b := w.sends(m, signer); b == (bridge{}) {
			bare |= signer
		} else {
			common = b
		}
	})
	// With no such master, running or able to boot, nobody is refused.
	common = cmp.Or(common, w.keyset(kubernetesCA).bridge)
	for _, m := range w.machines {
		if m.bridge.to == w.keyset(kubernetesCA).signs {
			common = cmp.Or(common, m.bridge)
		}
	}
	if bare.has(common.to) {
		return bridge{}
	}
	return common
}

// signedByNodesAlone is the keys with which a node signs and no master does, as in the rollback of a bridged rotation.
func (w *world) signedByNodesAlone() keys {
	if !w.rules.bridged || !w.rules.graceful {
		return 0
	}
	var signed [partyKinds]keys
	w.visitMachines(func(p party) { signed[p.kind] |= p.credentials[kubernetesCA].signs })
	return signed[nodeParty] &^ signed[masterParty] &^ w.keyset(kubernetesCA).signs
}

// crossing gives a party what it believes by way of the bridge. A kubelet must also accept API servers
// as clients, and a pod that dials kubelets must believe those, and neither of these certificates has a chain.
func (b bridge) crossing(p party) party {
	held := &p.credentials[kubernetesCA]
	if b == (bridge{}) || !held.trusts.has(b.from) {
		return p
	}
	if m, _ := p.who.(*machine); p.kind == podParty && !p.dialsKubelets || p.kind == nodeParty && m != nil && (m.patched.has(b.to) || !m.connected) {
		held.trusts |= b.to
	}
	return p
}

// kubeletPatch is the DaemonSet of that name. Its workload is found by its name.
type kubeletPatch struct {
	exists bool
	name   string
	ca     keys
}

// applyPatch is the start of one of its pods.
func (w *world) applyPatch(p *pod) {
	if m := w.machines[p.machine]; p.Labels[kube.PatchLabel] == w.patch.name {
		m.patched = w.patch.ca &^ m.credentials[kubernetesCA].trusts
	}
}

func (w *world) replacePatchPods() {
	load := w.workloadOf(kube.KubeletPatchSet)
	for _, id := range slices.Clone(load.pods) {
		w.deletePod(w.pods[id])
	}
}

func (w *world) workloadOf(workload kube.Workload) *workload {
	for _, load := range w.workloads {
		if load.Workload == workload {
			return load
		}
	}
	return nil
}

// judgeBridgeIsGone is for the end of a rotation.
func (w *world) judgeBridgeIsGone() {
	if w.patch.exists || w.keyset(kubernetesCA).bridge != (bridge{}) {
		w.violate("the bridge or its DaemonSet was left")
	}
	for _, m := range w.machines {
		if m.alive() && (m.bridge != bridge{} || !w.keyset(kubernetesCA).trusts.has(m.patched)) {
			w.violate("%v still sends a bridge, or accepts a withdrawn CA", m)
		}
	}
}

func (c client) HasKubeletPatch(ctx context.Context) (bool, error) {
	return ask(ctx, c, "HasKubeletPatch", func(w *world) bool { return w.patch.exists })
}

func (c client) TryKubeletPatch(ctx context.Context) (refusal string, err error) {
	if err = c.request(ctx, "TryKubeletPatch", "", reads, func(*world) error { return nil }); errors.Is(err, errDeniedByPolicy) {
		return err.Error(), nil
	}
	return "", err
}

func (c client) KubeletClients(ctx context.Context, accounts []kube.Ref) (map[kube.Ref]bool, error) {
	return ask(ctx, c, "KubeletClients", func(w *world) map[kube.Ref]bool {
		clients := map[kube.Ref]bool{}
		for _, load := range w.workloads {
			clients[load.Ref] = load.dialsKubelets && slices.Contains(accounts, load.Ref)
		}
		return clients
	})
}

func (c client) PatchKubelets(ctx context.Context, patch kube.KubeletPatch) error {
	return c.change(ctx, "PatchKubelets", patch.Name(), func(w *world) {
		was := w.patch
		w.patch = kubeletPatch{true, patch.Name(), keysIn(kubernetesCA, patch.CA)}
		switch load := w.workloadOf(kube.KubeletPatchSet); {
		case load == nil:
			w.deploy(workloadShape{Workload: kube.KubeletPatchSet, hostNetwork: true, nodesOnly: true})
		case was != w.patch || load.confinedTo != nil:
			load.confinedTo = nil
			w.replacePatchPods()
			w.startDaemonsEverywhere()
		}
	})
}

func (c client) ConfineKubeletPatch(ctx context.Context, nodes []string) error {
	return c.change(ctx, "ConfineKubeletPatch", "", func(w *world) {
		load := w.workloadOf(kube.KubeletPatchSet)
		if load == nil || load.confinedTo != nil {
			return
		}
		load.confinedTo = map[string]bool{}
		for _, name := range nodes {
			load.confinedTo[name] = true
		}
		for _, id := range slices.Clone(load.pods) {
			if p := w.pods[id]; !load.confinedTo[p.Node] {
				w.deletePod(p)
			}
		}
	})
}

func (c client) RemoveKubeletPatch(ctx context.Context) error {
	return c.change(ctx, "RemoveKubeletPatch", "", func(w *world) {
		w.patch = kubeletPatch{}
		load := w.workloadOf(kube.KubeletPatchSet)
		load.deleted = true
		w.tell(func(cache *kube.Index) { cache.RemoveController(kube.Controller{Workload: load.Workload}) })
		w.replacePatchPods()
	})
}
