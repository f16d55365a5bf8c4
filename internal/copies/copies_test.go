package copies_test

import (
	"bytes"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/copies"
	"rotator/pkg/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	oldCA, newCA         = must(pki.NewKey("kubernetes-ca", "1")), must(pki.NewKey("kubernetes-ca", "2"))
	oldSigner, newSigner = must(pki.NewKey("service-account", "1")), must(pki.NewKey("service-account", "2"))
	namesake             = must(pki.NewKey("kubernetes-ca", "1")) // of another cluster
	staticToken          = rand.Text()
)

func newSearch() *copies.Search {
	return &copies.Search{
		Changes: []copies.Change{
			{Outgoing: pki.Keyset{Name: "kubernetes-ca", Keys: []pki.Key{{ID: "0"}, oldCA}}, Incoming: newCA},
			{Outgoing: pki.Keyset{Name: "service-account", Keys: []pki.Key{{ID: "0"}, oldSigner}}, SignsTokens: true},
		},
		StaticTokens: []copies.StaticToken{{Name: "empty"}, {Name: "admin", Value: []byte(staticToken)}},
	}
}

func bundle(keys ...pki.Key) string { return string(pki.Bundle(keys)) }

func leafOf(key pki.Key) []byte {
	return must(key.IssueClient(pkix.Name{CommonName: "ci"}, time.Hour)).Certificate[0]
}

func asPEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func wrapped(columns int, lineEnd string) func(string) string {
	return func(text string) string {
		return string(bytes.Join(slices.Collect(slices.Chunk([]byte(encoded(text)), columns)), []byte(lineEnd))) + lineEnd
	}
}

func inJSON(text string) string { return string(must(json.Marshal(map[string]string{"value": text}))) }

func kubeconfig(text string) string {
	return "clusters:\n- cluster:\n    certificate-authority-data: " + encoded(text) + "\n    server: https://api\n"
}

var encodings = map[string]func(string) string{
	"as it is":            func(text string) string { return text },
	"indented, with CRLF": func(text string) string { return "ca: |\r\n    " + strings.ReplaceAll(text, "\n", "\r\n    ") },
	"on one line":         strings.NewReplacer("\n", " ").Replace,
	"base64":              encoded,
	"base64 for URLs":     func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) },
	"76 columns":          wrapped(76, "\n"),
	"64 columns, CRLF":    wrapped(64, "\r\n"),
	"75 columns, in YAML": func(text string) string { return "data: |\n  " + wrapped(75, "\n  ")(text) + "\nkind: Secret" },
	"a kubeconfig":        kubeconfig,
	"JSON":                inJSON,
	"JSON inside JSON":    func(text string) string { return inJSON(inJSON(inJSON(text))) },
	"JSON with every escape": func(text string) string {
		return strings.NewReplacer("/", `\/`, "+", `\u002B`, "=", `\u003d`).Replace(inJSON(text))
	},
	"76 columns inside JSON":  func(text string) string { return inJSON(inJSON(wrapped(76, "\r\n")(text))) },
	"base64 in a URL":         func(text string) string { return "https://a/?ca=" + url.QueryEscape(wrapped(76, "\n")(text)) },
	"a kubeconfig in base64":  func(text string) string { return wrapped(76, "\n")(kubeconfig(text)) },
	"a kubeconfig, exported":  func(text string) string { return inJSON(encoded(inJSON(encoded(kubeconfig(text))))) },
	"base64 before a command": func(text string) string { return "echo " + strings.TrimRight(encoded(text), "=") + " xargs decode" },
}

func TestEveryCredentialIsFoundInEveryEncoding(t *testing.T) {
	lone, claims := copies.Found{LoneCAs: []string{"kubernetes-ca"}}, []byte(`{"sub":"ci"}`)
	search := newSearch()
	for name, test := range map[string]struct {
		text string
		want copies.Found
	}{
		"the old CA":            {bundle(oldCA), lone},
		"the old CA among many": {bundle(namesake, newSigner, oldCA, namesake), lone},
		"the old CA in DER":     {encoded(string(oldCA.Certificate.Raw)), lone},
		"both CAs":              {bundle(oldCA, newCA), copies.Found{}},
		"another cluster's":     {bundle(namesake) + asPEM(leafOf(namesake)), copies.Found{}},
		"an old certificate":    {asPEM(leafOf(oldCA)), copies.Found{Credential: `a certificate for "ci" from the outgoing kubernetes-ca`}},
		"a new certificate":     {asPEM(leafOf(newCA)), copies.Found{}},
		"an old token":          {must(oldSigner.SignToken(claims)), copies.Found{Credential: "a token from the outgoing service-account key"}},
		"a new token":           {must(newSigner.SignToken(claims)), copies.Found{}},
		"a static token":        {staticToken, copies.Found{Credential: "the static token admin"}},
	} {
		for encoding, encode := range encodings {
			for shift := range 12 { // every alignment, inside and outside
				value := strings.Repeat("x", shift%4) + " " + encode(strings.Repeat(" ", shift%3)+test.text)
				if got := search.In([]byte(value)); got.Credential != test.want.Credential || !slices.Equal(got.LoneCAs, test.want.LoneCAs) {
					t.Errorf("%s, %s, shifted by %d: found %+v", name, encoding, shift, got)
				}
			}
		}
	}
}

func TestDERIsFoundAloneAndInAKeystore(t *testing.T) {
	for _, value := range [][]byte{oldCA.Certificate.Raw, slices.Concat([]byte("\xfe\xed\x30\x82\x00\x10\x30X.509"), oldCA.Certificate.Raw, []byte{0x82})} {
		if got := newSearch().In(value); len(got.LoneCAs) != 1 {
			t.Errorf("found %+v", got)
		}
	}
}

func FuzzAValueThatIsCutShortHoldsNothing(f *testing.F) {
	for _, seed := range []string{"", "\x82", "\x30\x82", "\x30\x82\x00\x00\x30", `\`, `\u00`, "%", "%2", "eyJa.eyJa.a", bundle(oldCA)[:900]} {
		f.Add([]byte(strings.Repeat("A", 20) + seed))
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		if got := newSearch().In(value); got.Credential != "" || got.LoneCAs != nil {
			t.Errorf("found %+v", got)
		}
	})
}

func BenchmarkSearch(b *testing.B) {
	for name, piece := range map[string]string{
		"CAs": bundle(newSigner), "prose": "the quick brown fox jumps over the lazy dog\n", "backslashes": `\`,
		"outlines": "\x30\x82\xff\xff\x30", "tokens": fmt.Sprintln(must(newSigner.SignToken([]byte(`{"a":1}`)))),
	} {
		b.Run(name, func(b *testing.B) {
			search, value := newSearch(), []byte(strings.Repeat(piece, 1<<20/len(piece)))
			b.SetBytes(int64(len(value)))
			for b.Loop() {
				search.In(value)
			}
		})
	}
}
