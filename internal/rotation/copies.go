package rotation

import (
	"bytes"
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

var (
	// A certificate may be indented in YAML, escaped in JSON, or in base64 as in a kubeconfig.
	certificateText = regexp.MustCompile(`-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s\\]+)-----END CERTIFICATE-----`)
	encodedPEM      = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/]+=*`)
	webToken        = regexp.MustCompile(`eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+`)
	lineBreaks      = strings.NewReplacer(`\n`, "", `\r`, "", `\/`, "/", " ", "", "\t", "", "\n", "", "\r", "")
)

// copies finds outgoing credentials that someone put where no rotation reaches.
// Before promotion only a lone copy of the CA matters; before distrust, all do.
func (r *Run) copies(ctx context.Context, _ roll.Fleet, trust phases.Trust) ([]finding, error) {
	if trust == phases.Promoted || trust == phases.Staged && !r.state.rotates(phases.KubernetesCA) {
		return nil, nil
	}
	if err := r.readArchive(ctx); err != nil {
		return nil, err
	}
	var subjects []report.Subject
	err := r.edges.Kube.Values(ctx, func(value kube.Value) {
		if reason := r.copied(value, trust); reason != "" {
			name := fmt.Sprintf("%s %s", value.Kind, strings.TrimPrefix(value.Ref.String(), "/"))
			subjects = append(subjects, report.Subject{Name: name, Reason: value.Field + " " + reason})
		}
	})
	hint := "add the new CA to them (`rotator kubeconfig` has the bundle), or pass --abandon-copies"
	if trust != phases.Staged {
		hint = "replace them, or pass --abandon-copies"
	}
	return blocker(hint, "%s would stop working", words.Count(len(subjects), "copied credential")).
		unless(r.options.Overrides.AbandonCopies).about(subjects), err
}

// copied says what outgoing credential a value holds, or "".
func (r *Run) copied(value kube.Value, trust phases.Trust) string {
	certificates, bundle := certificatesIn(value.Data)
	for _, name := range r.state.keysetNames() {
		keyset, s := r.keysets[name], r.state.swap(name)
		outgoing := func(id string) bool { return slices.Contains(s.drop, id) }
		// A bundle with both CAs keeps working. One for a webhook is not used to verify the API.
		if ids := keyset.IDsIn(bundle); slices.ContainsFunc(ids, outgoing) && !slices.Contains(ids, s.to) &&
			(trust != phases.Staged || name == phases.KubernetesCA && !value.CABundle) {
			return "has the outgoing " + name + " alone"
		}
		for _, certificate := range certificates {
			if trust == phases.Staged || bytes.Equal(certificate.RawIssuer, certificate.RawSubject) {
				continue
			}
			if issuer, found := keyset.Issuer(certificate); found && outgoing(issuer.ID) {
				return fmt.Sprintf("has a certificate for %q from the outgoing %s", certificate.Subject.CommonName, name)
			}
		}
	}
	if trust == phases.Staged {
		return ""
	}
	if r.state.rotates(phases.ServiceAccount) && bytes.Contains(value.Data, []byte("eyJ")) {
		if slices.ContainsFunc(webToken.FindAll(value.Data, -1), func(token []byte) bool { return r.outgoingToken(string(token)) }) {
			return "has a token from the outgoing service-account key"
		}
	}
	if r.archive != nil && r.shape.TokenAuthFile {
		for name, token := range r.archive.Tokens {
			if outgoing, _ := r.staticTokens(token); len(outgoing) > 0 && bytes.Contains(value.Data, outgoing) {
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
