package addonca

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/chain"
	"rotator/internal/kube"
)

// Step is how far a change has come. Each holds before the next begins.
//
// cert-manager may reissue a certificate at any moment, and its injector then leaves verifiers with the
// one root at the top of the issuer's chain. So until every server has changed, that root stays the one
// that all servers chain to, and the incoming CA signs through a bridge from it.
type Step int

// The steps.
const (
	Widen    Step = iota // verifiers trust the incoming CA too
	Sign                 // the CA's Secret has the incoming key
	Reissue              // and has signed every certificate
	Narrow               // verifiers trust nothing else
	Unbridge             // chains no longer lead to the outgoing CA
)

// Change is the replacement of one CA.
type Change struct {
	CA
	Outgoing, Incoming chain.Pair
	// Bridged is false where every server's chain leads to the incoming CA already, or where an outage is accepted.
	Bridged bool
}

// Writes are objects with only the fields that must change.
type Writes struct {
	Objects
	// Signs means that servers will get other certificates.
	Signs bool
}

// Names lists the objects.
func (w Writes) Names() (names []string) {
	for _, secret := range w.Secrets {
		names = append(names, fmt.Sprint(secret))
	}
	for _, bundles := range w.Bundles {
		names = append(names, bundles.String())
	}
	return names
}

// Next returns the writes of the first step, up to a goal, that does not hold. Each object is in them once.
func (c Change) Next(o Objects, goal Step) (Writes, error) {
	for step := Widen; step <= goal; step++ {
		var writes Writes
		var err error
		switch step {
		case Widen, Narrow:
			writes.Objects = c.trust(o, step == Narrow)
		case Sign:
			writes, err = c.sign(c.Bridged && goal < Narrow)
		case Reissue:
			writes, err = c.reissue(o)
		case Unbridge:
			writes.Secrets = c.unbridge(o)
		}
		if err != nil || len(writes.Names()) > 0 {
			return writes, err
		}
	}
	return Writes{}, nil
}

// Signed reports whether the incoming CA signed a Secret's certificate.
func (c Change) Signed(leaf kube.Secret) bool { return chain.SignedBy(firstIn(leaf), c.root()) }

// Trusted says whether a verifier trusts any other generation than the incoming, and whether it trusts that.
func (c Change) Trusted(by Verifier) (outgoing, incoming bool) {
	return slices.ContainsFunc(by.Trusts, c.isOutgoing), slices.ContainsFunc(by.Trusts, c.root().Equal)
}

func (c Change) root() *x509.Certificate { return c.Incoming.Chain[0] }

func (c Change) isOutgoing(certificate *x509.Certificate) bool {
	return c.isGeneration(certificate) && !certificate.Equal(c.root())
}

// trust lists Secrets first, because the injector copies from them.
func (c Change) trust(o Objects, alone bool) (edited Objects) {
	for _, secret := range o.Secrets {
		if bundle := c.edit(secret.Data[bundleField], alone); bundle != nil {
			edited.Secrets = append(edited.Secrets, with(secret, map[string][]byte{bundleField: bundle}))
		}
	}
	for _, bundles := range o.Bundles {
		fields := map[string][]byte{}
		for pointer, field := range bundles.Fields {
			fields[pointer] = c.edit(field, alone)
		}
		maps.DeleteFunc(fields, func(_ string, field []byte) bool { return field == nil })
		if bundles.Fields = fields; len(fields) > 0 {
			edited.Bundles = append(edited.Bundles, bundles)
		}
	}
	return edited
}

// edit returns nil for a bundle that needs no change. It keeps the CAs of others.
func (c Change) edit(bundle []byte, alone bool) []byte {
	outgoing, incoming := c.Trusted(Verifier{Trusts: chain.Parse(bundle)})
	switch {
	case !outgoing:
		return nil
	case !incoming:
		return slices.Concat(withNewline(bundle), chain.Encode(c.root()))
	case !alone:
		return nil
	}
	var kept []byte
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if text := pem.EncodeToMemory(block); !slices.ContainsFunc(chain.Parse(text), c.isOutgoing) {
			kept = append(kept, text...)
		}
	}
	return kept
}

func (c Change) sign(bridged bool) (Writes, error) {
	hasKey := chain.SameKey(c.Certificate, c.root())
	if isRoot := c.Certificate.Equal(c.root()); hasKey && (isRoot || bridged) {
		return Writes{}, nil
	}
	signer := c.Incoming
	if bridged {
		bridge, err := c.Outgoing.Bridge(c.Incoming)
		if err != nil {
			return Writes{}, fmt.Errorf("linking the two CAs of %s: %w", c.Name, err)
		}
		signer.Chain = slices.Concat([]*x509.Certificate{bridge}, c.Outgoing.Chain)
	}
	secret, err := withPair(c.Secret, signer)
	return Writes{Objects{Secrets: []kube.Secret{secret}}, !hasKey}, err
}

func (c Change) reissue(o Objects) (writes Writes, _ error) {
	for _, leaf := range slices.DeleteFunc(o.Leaves(c.CA), c.Signed) {
		pair, err := c.Incoming.Reissue(firstIn(leaf))
		if err != nil {
			return Writes{}, fmt.Errorf("reissuing the %v: %w", leaf, err)
		}
		if !c.Certificate.Equal(c.root()) {
			pair.Chain = append(pair.Chain, c.Certificate)
		}
		if leaf, err = withPair(leaf, pair); err != nil {
			return Writes{}, err
		}
		writes.Secrets, writes.Signs = append(writes.Secrets, leaf), true
	}
	return writes, nil
}

func (c Change) unbridge(o Objects) (edited []kube.Secret) {
	for _, leaf := range o.Leaves(c.CA) {
		if sent := chain.Parse(leaf.Data[certificateField]); slices.ContainsFunc(sent, c.isOutgoing) {
			edited = append(edited, with(leaf, map[string][]byte{certificateField: chain.Encode(sent[0])}))
		}
	}
	return edited
}

// Touched returns each object that a change of a CA writes, altered in a way that means nothing, for a dry run on the server.
func (o Objects) Touched(ca CA) (touched Objects) {
	holds := func(bundle []byte) bool { return slices.ContainsFunc(chain.Parse(bundle), ca.issued) }
	for _, secret := range o.Secrets {
		if holds(secret.Data[certificateField]) || holds(secret.Data[bundleField]) {
			touched.Secrets = append(touched.Secrets, with(secret, map[string][]byte{certificateField: append(bytes.Clone(secret.Data[certificateField]), '\n')}))
		}
	}
	for _, bundles := range o.Bundles {
		if slices.ContainsFunc(slices.Collect(maps.Values(bundles.Fields)), holds) {
			touched.Bundles = append(touched.Bundles, bundles)
		}
	}
	return touched
}

func with(secret kube.Secret, fields map[string][]byte) kube.Secret {
	return kube.Secret{Ref: secret.Ref, Version: secret.Version, Data: fields}
}

func withPair(secret kube.Secret, pair chain.Pair) (kube.Secret, error) {
	key, err := chain.EncodeKey(pair.Key)
	return with(secret, map[string][]byte{certificateField: chain.Encode(pair.Chain...), keyField: key}), err
}
