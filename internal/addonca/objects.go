// Package addonca works out the writes that replace the CAs which kOps makes for add-ons, and
// all that depends on them, in an order in which no verifier refuses a server. It does no I/O.
package addonca

import (
	"bytes"
	"crypto/x509"
	"maps"
	"slices"
	"strings"

	"rotator/internal/chain"
	"rotator/internal/kube"
	"rotator/internal/report"
)

// Namespace is where kOps keeps them, each in the Secret <addon>-ca.
const Namespace = "kube-system"

// The fields of a TLS Secret.
const (
	certificateField = "tls.crt"
	keyField         = "tls.key"
	bundleField      = "ca.crt"
)

// Objects are a cluster's TLS Secrets, and what tells its API servers whom to trust.
type Objects struct {
	Secrets []kube.Secret
	Bundles []kube.CABundles
}

// CA is one add-on's. All its generations have one name, by which their certificates are known.
type CA struct {
	kube.Secret
	Certificate *x509.Certificate
}

// CAs returns kOps' own, and says of other CAs with such a name why they are left alone.
func (o Objects) CAs() (cas []CA, others []report.Subject) {
	for _, secret := range o.Secrets {
		addon, named := strings.CutSuffix(secret.Name, "-ca")
		certificate := firstIn(secret)
		if secret.Namespace != Namespace || !named {
			continue
		}
		var reason string
		switch {
		case certificate == nil || !certificate.IsCA:
			reason = "it holds no CA's certificate"
		case secret.Annotations["cert-manager.io/certificate-name"] != "":
			reason = "cert-manager issues and renews it"
		case certificate.Subject.CommonName != addon || !bytes.Equal(certificate.RawIssuer, certificate.RawSubject):
			reason = "kOps did not make it"
		default:
			cas = append(cas, CA{secret, certificate})
			continue
		}
		others = append(others, report.Subject{Name: secret.String(), Reason: reason})
	}
	return cas, others
}

// Text is the CA's certificate and key as one PEM text.
func (c CA) Text() []byte {
	return slices.Concat(withNewline(c.Data[certificateField]), c.Data[keyField])
}

func (c CA) issued(certificate *x509.Certificate) bool {
	return certificate != nil && bytes.Equal(certificate.RawIssuer, c.Certificate.RawSubject)
}

func (c CA) isGeneration(certificate *x509.Certificate) bool {
	return certificate.IsCA && bytes.Equal(certificate.RawSubject, c.Certificate.RawSubject)
}

// Leaves are the Secrets with a certificate from any generation of a CA.
func (o Objects) Leaves(ca CA) []kube.Secret {
	return slices.DeleteFunc(slices.Clone(o.Secrets), func(secret kube.Secret) bool {
		certificate := firstIn(secret)
		return !ca.issued(certificate) || ca.isGeneration(certificate)
	})
}

// Verifier is a list of trusted CAs.
type Verifier struct {
	Name   string
	Host   string // of the server that it is for, if that is known
	Trusts []*x509.Certificate
}

// Verifiers are those that trust any generation of a CA, or one of its certificates.
func (o Objects) Verifiers(ca CA) (verifiers []Verifier) {
	add := func(name, host string, bundle []byte) {
		if trusts := chain.Parse(bundle); slices.ContainsFunc(trusts, ca.issued) {
			verifiers = append(verifiers, Verifier{name, host, trusts})
		}
	}
	for _, bundles := range o.Bundles {
		for _, pointer := range slices.Sorted(maps.Keys(bundles.Fields)) {
			add(bundles.String(), bundles.Hosts[pointer], bundles.Fields[pointer])
		}
	}
	for _, secret := range o.Secrets {
		add(bundleField+" of "+secret.String(), "", secret.Data[bundleField])
	}
	return verifiers
}

// Obstacles lists what would be refused once a CA is replaced, because rotator cannot follow it.
func (o Objects) Obstacles(ca CA) (subjects []report.Subject) {
	add := func(name, reason string) {
		if subject := (report.Subject{Name: name, Reason: reason}); !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	if _, err := chain.ParsePair(ca.Text(), ca.Text()); err != nil {
		add(ca.String(), "its key is missing or is not its certificate's")
	}
	for _, secret := range o.Secrets {
		switch certificate := firstIn(secret); {
		case secret.Ref == ca.Ref || !ca.issued(certificate):
		case ca.isGeneration(certificate):
			add(secret.String(), "it is a copy of "+ca.Name)
		case certificate.IsCA:
			add(secret.String(), "it is a CA of its own under "+ca.Name)
		}
	}
	for _, verifier := range o.Verifiers(ca) {
		serves := func(secret kube.Secret) bool {
			certificate := firstIn(secret)
			return certificate != nil && certificate.VerifyHostname(verifier.Host) == nil
		}
		switch {
		case slices.ContainsFunc(verifier.Trusts, func(trusted *x509.Certificate) bool { return ca.issued(trusted) && !trusted.IsCA }):
			add(verifier.Name, "it pins a server's own certificate, which will be replaced")
		case verifier.Host != "" && !slices.ContainsFunc(o.Secrets, serves):
			add(verifier.Name, "it trusts "+ca.Name+", and no TLS Secret has a certificate for "+verifier.Host)
		}
	}
	return subjects
}

// firstIn returns a Secret's own certificate, or nil.
func firstIn(secret kube.Secret) *x509.Certificate {
	if certificates := chain.Parse(secret.Data[certificateField]); len(certificates) > 0 {
		return certificates[0]
	}
	return nil
}

func withNewline(text []byte) []byte {
	return slices.Concat(bytes.TrimRight(text, "\n"), []byte("\n"))
}
