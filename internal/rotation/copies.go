package rotation

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// A certificate may be indented in YAML, escaped in JSON, or in base64 as in a kubeconfig.
var (
	certificateText = regexp.MustCompile(`-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s\\]+)-----END CERTIFICATE-----`)
	encodedPEM      = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/]+=*`) // "-----BEGIN" in base64
	lineBreaks      = strings.NewReplacer(`\n`, "", `\r`, "", `\/`, "/", " ", "", "\t", "", "\n", "", "\r", "")
)

// webToken matches a JWT, whose first two parts are JSON: eyJ is `{"` in base64.
var webToken = regexp.MustCompile(`eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+`)

// copies finds outgoing credentials that someone put where no rotation reaches.
// Before promotion only a lone copy of the CA matters; before distrust, all do.
func (r *Run) copies(ctx context.Context, _ roll.Fleet, trust phases.Trust) ([]finding, error) {
	copied, hint := r.brokenByDistrust, "replace them, or pass --abandon-copies"
	switch {
	case trust == phases.Staged && r.state.rotates(phases.KubernetesCA):
		copied, hint = r.brokenByPromotion, "add the new CA to them (`rotator kubeconfig` has the bundle), or pass --abandon-copies"
	case trust == phases.Staged || trust == phases.Promoted:
		return nil, nil
	}
	if err := r.readArchive(ctx); err != nil {
		return nil, err
	}
	var subjects []report.Subject
	err := r.edges.Kube.Values(ctx, func(value kube.Value) {
		if reason := copied(value); reason != "" {
			name := fmt.Sprintf("%s %s", value.Kind, strings.TrimPrefix(value.Ref.String(), "/"))
			subjects = append(subjects, report.Subject{Name: name, Reason: value.Field + " " + reason})
		}
	})
	return blocker("copied-credential", hint, "%s would stop working", words.Count(len(subjects), "copied credential")).
		unless(r.options.Overrides.AbandonCopies).about(subjects), err
}

// brokenByPromotion says why a value would no longer verify the API, or "".
func (r *Run) brokenByPromotion(value kube.Value) string {
	if value.CABundle { // it verifies a webhook, whose certificate stays
		return ""
	}
	_, bundle := certificatesIn(value.Data)
	return r.loneOutgoingCA(phases.KubernetesCA, bundle)
}

// brokenByDistrust says what outgoing credential a value holds, or "".
func (r *Run) brokenByDistrust(value kube.Value) string {
	certificates, bundle := certificatesIn(value.Data)
	for _, name := range r.state.keysetNames() {
		if reason := cmp.Or(r.loneOutgoingCA(name, bundle), r.outgoingLeaf(name, certificates)); reason != "" {
			return reason
		}
	}
	return r.outgoingTokenIn(value.Data)
}

// loneOutgoingCA lets a bundle with both CAs pass, since that keeps working.
func (r *Run) loneOutgoingCA(keyset string, bundle []byte) string {
	s, ids := r.state.swap(keyset), r.keysets[keyset].IDsIn(bundle)
	if slices.ContainsFunc(ids, s.drops) && !slices.Contains(ids, s.to) {
		return "has the outgoing " + keyset + " alone"
	}
	return ""
}

func (r *Run) outgoingLeaf(keyset string, certificates []*x509.Certificate) string {
	for _, certificate := range certificates {
		if bytes.Equal(certificate.RawIssuer, certificate.RawSubject) { // a root
			continue
		}
		if issuer, found := r.keysets[keyset].Issuer(certificate); found && r.state.swap(keyset).drops(issuer.ID) {
			return fmt.Sprintf("has a certificate for %q from the outgoing %s", certificate.Subject.CommonName, keyset)
		}
	}
	return ""
}

func (r *Run) outgoingTokenIn(data []byte) string {
	if r.state.rotates(phases.ServiceAccount) {
		for _, token := range webToken.FindAll(data, -1) {
			if r.outgoingToken(string(token)) {
				return "has a token from the outgoing service-account key"
			}
		}
	}
	if r.archive != nil && r.shape.TokenAuthFile {
		for name, token := range r.archive.Tokens {
			if outgoing, _ := r.staticTokens(token); len(outgoing) > 0 && bytes.Contains(data, outgoing) {
				return "has the static token " + name
			}
		}
	}
	return ""
}

func (r *Run) staticTokens(token archivedToken) (outgoing, incoming []byte) {
	if r.state.Rollback != nil {
		return token.New, token.Old
	}
	return token.Old, token.New
}

// certificatesIn returns the certificates in a value, also as one clean bundle.
func certificatesIn(data []byte) (certificates []*x509.Certificate, bundle []byte) {
	texts := [][]byte{data}
	for _, encoded := range encodedPEM.FindAll(data, -1) {
		decoded, _ := base64.StdEncoding.DecodeString(string(encoded)) // what decodes is enough
		texts = append(texts, decoded)
	}
	for _, text := range texts {
		for _, match := range certificateText.FindAllSubmatch(text, -1) {
			der, _ := base64.StdEncoding.DecodeString(lineBreaks.Replace(string(match[1])))
			if certificate, err := x509.ParseCertificate(der); err == nil {
				certificates = append(certificates, certificate)
				bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
			}
		}
	}
	return certificates, bundle
}
