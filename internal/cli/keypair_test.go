package cli

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"rotator/pkg/pki"
)

func newPEMs(t *testing.T) (key pki.Key, certificate, private string) {
	t.Helper()
	key, err := pki.NewKey("kubernetes-ca", "1")
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key.Private)
	if err != nil {
		t.Fatal(err)
	}
	return key, string(pki.Bundle([]pki.Key{key})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func TestKeypairFilesAsPeopleSaveThem(t *testing.T) {
	key, certificate, private := newPEMs(t)
	_, otherCertificate, otherPrivate := newPEMs(t)
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(home)

	for name, c := range map[string]struct{ flag, first, second, refusal string }{
		"plain":           {"kubernetes-ca=a,b", certificate, private, ""},
		"typed loosely":   {"Kubernetes_CA=~/a, ~/b", certificate, private, ""},
		"from Windows":    {"kubernetes-ca=a,b", "\ufeff" + crlf(certificate), "\ufeff" + crlf(private), ""},
		"text above":      {"kubernetes-ca=a,b", "Certificate:\n    Data:\n" + certificate, "Bag Attributes\n" + private, ""},
		"a chain":         {"kubernetes-ca=a,b", certificate + otherCertificate, private, ""},
		"root first":      {"kubernetes-ca=a,b", otherCertificate + certificate, private, ""},
		"files joined":    {"kubernetes-ca=a", "\ufeff" + otherCertificate + "\ufeff" + private + "\ufeff" + certificate, "", ""},
		"an endless file": {"kubernetes-ca=/dev/zero,b", "", private, "/dev/zero is larger than 256 KiB"},
		"one file":        {"kubernetes-ca=a", private + certificate, "", ""},
		"swapped":         {"kubernetes-ca=a,b", private, certificate, "switched"},
		"another key":     {"kubernetes-ca=a,b", certificate, otherPrivate, "does not match"},
		"passphrase":      {"kubernetes-ca=a,b", certificate, "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n", "passphrase"},
		"no keyset":       {"a,b", certificate, private, "KEYSET=CERT_FILE,KEY_FILE"},
		"a missing file":  {"kubernetes-ca=a,c", certificate, private, "open c"},
	} {
		for file, content := range map[string]string{"a": c.first, "b": c.second} {
			if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var read map[string]pki.Key
		err := keypairs(&read).Set(c.flag)
		if c.refusal == "" && (err != nil || !key.Certificate.Equal(read["kubernetes-ca"].Certificate)) ||
			c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: read %v, %v", name, read, err)
		}
	}
}

func TestAKeyInPlaceOfItsFileIsNotPrinted(t *testing.T) {
	_, certificate, private := newPEMs(t)
	var output strings.Builder
	code := Main([]string{"rotate", "--keypair", "kubernetes-ca=" + certificate + "," + private}, &output, &output)
	if code != 2 || output.Len() > 200 || !strings.Contains(output.String(), "names of files") {
		t.Errorf("exit code %d and %d bytes of output", code, output.Len())
	}
}
