// Package copies finds outgoing credentials in a value, however it was encoded. It does no I/O.
package copies

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"unicode"

	"rotator/pkg/pki"
)

// Change is what a rotation does to one keyset.
type Change struct {
	Outgoing pki.Keyset // with only the keys that will be distrusted
	Incoming pki.Key    // with no certificate until it is made
	// SignsTokens is true of the service-account keyset.
	SignsTokens bool
}

// StaticToken is one of kOps' tokens.
type StaticToken struct {
	Name  string
	Value []byte
}

// Search looks for outgoing credentials. It is not safe for concurrent use.
type Search struct {
	Changes      []Change
	StaticTokens []StaticToken

	layers layers
}

// Found is what a value holds that will stop working.
type Found struct {
	// LoneCAs are the keysets whose outgoing CA is there without the incoming one.
	LoneCAs []string
	// Credential describes the first certificate or token, or is "".
	Credential string
}

// In searches one value.
func (s *Search) In(value []byte) (found Found) {
	var outgoing, incoming []string
	s.layers.peel(value, 0, func(data []byte) {
		eachCertificate(data, func(der []byte) {
			is := func(key pki.Key) bool { return key.Certificate != nil && bytes.Equal(der, key.Certificate.Raw) }
			for _, change := range s.Changes {
				switch {
				case slices.ContainsFunc(change.Outgoing.Keys, is):
					outgoing = append(outgoing, change.Outgoing.Name)
				case is(change.Incoming):
					incoming = append(incoming, change.Outgoing.Name)
				case found.Credential == "":
					found.Credential = change.leaf(der)
				}
			}
		})
		if found.Credential == "" {
			found.Credential = s.tokenIn(data)
		}
	})
	for _, change := range s.Changes {
		if name := change.Outgoing.Name; slices.Contains(outgoing, name) && !slices.Contains(incoming, name) {
			found.LoneCAs = append(found.LoneCAs, name)
		}
	}
	return found
}

// In DER a certificate opens with a sequence of a two-byte length, and in that with another sequence.
const (
	sequence      = 0x30
	twoByteLength = 0x82
	headerLength  = 4
	// issuerWithin is more than the version, serial number and algorithm take, which precede the issuer.
	issuerWithin = 160
)

// eachCertificate visits what has the outline of a certificate in DER.
func eachCertificate(data []byte, visit func(der []byte)) {
	for at := 0; at+1 < len(data); at++ {
		skip := bytes.IndexByte(data[at+1:], twoByteLength)
		if skip < 0 {
			return
		}
		at += skip
		if rest := data[at:]; len(rest) > headerLength && rest[0] == sequence && rest[headerLength] == sequence {
			if length := headerLength + int(binary.BigEndian.Uint16(rest[2:])); length <= len(rest) {
				visit(rest[:length])
			}
		}
	}
}

// leaf parses only what names an outgoing key as its issuer: a cluster can hold a great many other certificates.
func (c Change) leaf(der []byte) string {
	if !slices.ContainsFunc(c.Outgoing.Keys, func(key pki.Key) bool {
		return key.Certificate != nil && bytes.Contains(der[:min(len(der), issuerWithin+len(key.Certificate.RawSubject))], key.Certificate.RawSubject)
	}) {
		return ""
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil || bytes.Equal(certificate.RawIssuer, certificate.RawSubject) { // a root
		return ""
	}
	if _, signed := c.Outgoing.Issuer(certificate); !signed {
		return ""
	}
	return fmt.Sprintf("a certificate for %q from the outgoing %s", certificate.Subject.CommonName, c.Outgoing.Name)
}

// webTokens yields each JWT, whose first two parts are JSON: eyJ is `{"` in base64.
// A regular expression is too slow for a value of a MiB.
func webTokens(data []byte) iter.Seq2[[]byte, []byte] {
	isForeign := func(r rune) bool { return r > unicode.MaxASCII || digits[r] <= escape || r == '+' || r == '/' }
	partEnd := func(from int) int {
		if length := bytes.IndexFunc(data[from:], isForeign); length >= 0 {
			return from + length
		}
		return len(data)
	}
	return func(yield func(signedPart, signature []byte) bool) {
		for at := 0; ; {
			skip := bytes.Index(data[at:], []byte("eyJ"))
			if skip < 0 {
				return
			}
			start := at + skip
			if at = partEnd(start); !bytes.HasPrefix(data[at:], []byte(".eyJ")) {
				continue
			}
			if dot := partEnd(at + 1); bytes.HasPrefix(data[dot:], []byte(".")) && !yield(data[start:dot+1], data[dot+1:partEnd(dot+1)]) {
				return
			}
		}
	}
}

func (s *Search) tokenIn(data []byte) string {
	for _, change := range s.Changes {
		if !change.SignsTokens {
			continue
		}
		for signedPart, signature := range webTokens(data) {
			if change.signed(signedPart, signature) {
				return "a token from the outgoing " + change.Outgoing.Name + " key"
			}
		}
	}
	for _, token := range s.StaticTokens {
		if len(token.Value) > 0 && bytes.Contains(data, token.Value) {
			return "the static token " + token.Name
		}
	}
	return ""
}

// signed cuts the signature to each key's length, because noise may follow a token that was decoded.
func (c Change) signed(signedPart, signature []byte) bool {
	return slices.ContainsFunc(c.Outgoing.Keys, func(key pki.Key) bool {
		length := min(len(signature), base64.RawURLEncoding.EncodedLen(signatureSize(key)))
		_, _, signed := c.Outgoing.TokenSigner(string(signedPart) + string(signature[:length]))
		return signed
	})
}

func signatureSize(key pki.Key) int {
	if key.Certificate == nil {
		return 0
	}
	switch public := key.Certificate.PublicKey.(type) {
	case *rsa.PublicKey:
		return public.Size()
	case *ecdsa.PublicKey:
		return 2 * ((public.Params().BitSize + 7) / 8)
	}
	return 0
}
