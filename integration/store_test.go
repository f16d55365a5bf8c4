package integration

import (
	"bytes"
	"encoding/base64"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/kops/upup/pkg/fi"
	"k8s.io/kops/util/pkg/vfs"

	"rotator/integration/lab/labtest"
)

const (
	checkpointFile = "backups/rotator/checkpoint.json"
	// labKeysets is how many keysets a lab's cluster has.
	labKeysets = 8
)

// How keys and tokens look wherever they leak.
const (
	pemKeyMark    = "PRIVATE KEY"
	base64PEMMark = "LS0tLS1CRUdJTi" // -----BEGIN
	jwtMark       = "eyJhbGciOi"     // {"alg":
)

// checkpoint returns rotator's checkpoint, which must exist.
func checkpoint(t *testing.T, l *labtest.Lab) string {
	t.Helper()
	return string(must(l.Store.Read(t.Context(), checkpointFile))(t))
}

// storeFiles returns every file of the cluster in the state store, by its path.
func storeFiles(t *testing.T, l *labtest.Lab) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, name := range must(l.Store.List(t.Context(), ""))(t) {
		files[name] = must(l.Store.Read(t.Context(), name))(t)
	}
	return files
}

// keysetsByKops reads every keyset with kOps' own keystore.
func keysetsByKops(t *testing.T, l *labtest.Lab) map[string]*fi.Keyset {
	t.Helper()
	root := vfs.NewMemFSPath(vfs.NewMemFSContext(), "cluster")
	keysets := map[string]*fi.Keyset{}
	for name, data := range storeFiles(t, l) {
		if path.Base(name) != "keyset.yaml" {
			continue
		}
		if err := root.Join(name).WriteFile(t.Context(), bytes.NewReader(data), nil); err != nil {
			t.Fatal(err)
		}
		keyset := path.Base(path.Dir(name))
		keysets[keyset] = must(fi.NewVFSKeystoreReader(root.Join("pki")).FindKeyset(t.Context(), keyset))(t)
	}
	if len(keysets) < labKeysets {
		t.Fatalf("the store has only %d keysets", len(keysets))
	}
	return keysets
}

// expectRotated checks that each keyset has exactly one more key, which alone is trusted and signs.
func expectRotated(t *testing.T, before, after map[string]*fi.Keyset) {
	t.Helper()
	for name, was := range before {
		now := after[name]
		if len(now.Items) != len(was.Items)+1 || was.Items[now.Primary.Id] != nil {
			t.Errorf("%s went from %d keys to %d, and %s signs", name, len(was.Items), len(now.Items), now.Primary.Id)
		}
		for id, item := range now.Items {
			signs, trusted, kept := id == now.Primary.Id, item.DistrustTimestamp == nil, item.PrivateKey != nil
			if trusted != signs || !kept {
				t.Errorf("key %s of %s: signs %v, trusted %v, private key kept %v", id, name, signs, trusted, kept)
			}
		}
	}
}

// secretMaterial collects pieces of every key and token in the store, in the forms that a leak would take.
func secretMaterial(t *testing.T, l *labtest.Lab) []string {
	t.Helper()
	var pieces []string
	for _, keyset := range keysetsByKops(t, l) {
		for _, item := range keyset.Items {
			private := must(item.PrivateKey.AsString())(t)
			// Both lie past the opening, which all keys share. A keyset.yaml holds the second form.
			pemLine := strings.Split(private, "\n")[2]
			encoded := base64.StdEncoding.EncodeToString([]byte(private))[120:180]
			pieces = append(pieces, pemLine, encoded)
		}
	}
	for name := range storeFiles(t, l) {
		if secret, isSecret := strings.CutPrefix(name, "secrets/"); isSecret {
			value := must(l.Store.Secret(t.Context(), secret))(t)
			pieces = append(pieces, string(value), base64.StdEncoding.EncodeToString(value))
			// The encryption configuration has keys inside it.
			for line := range strings.Lines(string(value)) {
				if _, key, found := strings.Cut(line, "secret: "); found {
					pieces = append(pieces, strings.TrimSpace(key))
				}
			}
		}
	}
	return append(pieces, pemKeyMark, jwtMark)
}

// leakIn says where a piece of secret material shows, without showing it.
func leakIn(texts map[string]string, pieces []string) error {
	var leaks []error
	for name, text := range texts {
		if slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) }) {
			leaks = append(leaks, errors.New("secret material is in "+name))
		}
	}
	return errors.Join(leaks...)
}
