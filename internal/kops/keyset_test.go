package kops_test

import (
	"bytes"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"testing"
	"time"

	kopsapi "k8s.io/kops/pkg/apis/kops"
	kopspki "k8s.io/kops/pkg/pki"
	"k8s.io/kops/upup/pkg/fi"
	"k8s.io/kops/util/pkg/vfs"

	"rotator/internal/kops"
	"rotator/pkg/pki"
)

const name = "kubernetes-ca"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writtenByKops is an old cluster's keyset: a signer, a staged key, one with no
// private key, and one with neither a certificate nor a number.
func writtenByKops(t *testing.T) (file []byte, keyset *fi.Keyset) {
	issue := func() (*kopspki.Certificate, *kopspki.PrivateKey) {
		request := &kopspki.IssueCertRequest{Type: "ca", Subject: pkix.Name{CommonName: name}, Serial: kopspki.BuildPKISerial(time.Now().UnixNano())}
		certificate, private, _, err := kopspki.IssueCert(t.Context(), request, nil)
		check(t, err)
		return certificate, private
	}
	keyset, err := fi.NewKeyset(issue())
	check(t, err)
	staged, stagedKey := issue()
	_, err = keyset.AddItem(staged, stagedKey, false)
	check(t, err)
	foreign, loneKey := issue()
	_, err = keyset.AddItem(foreign, nil, false)
	check(t, err)
	keyset.Items["legacy"] = &fi.KeysetItem{Id: "legacy", PrivateKey: loneKey}

	root := vfs.NewMemFSPath(vfs.NewMemFSContext(), "pki")
	check(t, fi.NewVFSCAStore(&kopsapi.Cluster{}, root).StoreKeyset(t.Context(), name, keyset))
	file, err = root.Join("private", name, "keyset.yaml").ReadFile(t.Context())
	check(t, err)
	return file, keyset
}

func readByKops(t *testing.T, file []byte) *fi.Keyset {
	root := vfs.NewMemFSPath(vfs.NewMemFSContext(), "pki")
	check(t, root.Join("private", name, "keyset.yaml").WriteFile(t.Context(), bytes.NewReader(file), nil))
	keyset, err := fi.NewVFSKeystoreReader(root).FindKeyset(t.Context(), name)
	check(t, err)
	return keyset
}

func TestKopsReadsEveryStepOfARotationAndOfItsRollback(t *testing.T) {
	file, original := writtenByKops(t)
	file = append(file, "  futureField: kept\n"...)
	start, err := kops.ParseKeyset(name, file)
	check(t, err)
	old, from := start.TrustedIDs(), original.Primary.Id
	if start.PrimaryID != from || len(old) != 3 || len(start.Keys) != 4 {
		t.Fatalf("read %v from kOps' file", start)
	}
	added, err := pki.NewKey(name, pki.NewKeyID(time.Now()))
	check(t, err)
	both := append(slices.Clone(old), added.ID)

	keyset := start.Add(added)
	for _, step := range []struct {
		primary string
		trusted []string
	}{{from, both}, {added.ID, both}, {added.ID, []string{added.ID}}, {added.ID, both}, {from, old}} {
		keyset, err = keyset.Arrange(step.primary, step.trusted, time.Now())
		check(t, err)
		file, err = kops.EncodeKeyset(file, keyset)
		check(t, err)

		theirs := readByKops(t, file)
		bundle, err := theirs.ToCertificateBytes()
		check(t, err)
		if got := keyset.IDsIn(bundle); theirs.Primary.Id != step.primary || !slices.Equal(got, step.trusted) || len(theirs.Items) != 5 {
			t.Errorf("kOps signs with %s and trusts %v of %d items, want %+v", theirs.Primary.Id, got, len(theirs.Items), step)
		}
		if kind := kopspki.BuildTypeDescription(theirs.Items[added.ID].Certificate.Certificate); kind != "ca" {
			t.Errorf("kOps takes the new key for %q, and would replace it", kind)
		}
		keyset, err = kops.ParseKeyset(name, file)
		check(t, err)
	}
	if !bytes.Contains(file, []byte("futureField: kept")) {
		t.Error("an unknown field was lost")
	}
}

func TestHandEditedKeysetsMeanWhatTheyMeanToKops(t *testing.T) {
	file, original := writtenByKops(t)
	primary := `primaryId: "` + original.Primary.Id + `"`
	for edit, edited := range map[string]string{
		"no primaryId":    strings.Replace(string(file), primary, "", 1),
		"wrong primaryId": strings.Replace(string(file), primary, `primaryId: "legacy"`, 1),
		"CRLF, comments":  strings.ReplaceAll("---\n# edited\n"+string(file), "\n", "\r\n"),
	} {
		ours, err := kops.ParseKeyset(name, []byte(edited))
		if want := readByKops(t, []byte(edited)).Primary.Id; err != nil || ours.PrimaryID != want {
			t.Errorf("%s: %s signs, and for kOps %s: %v", edit, ours.PrimaryID, want, err)
		}
	}
	// YAML takes these for numbers and rounds them, so they must be refused rather than misread.
	for _, damaged := range []string{strings.ReplaceAll(string(file), `"`, ""), string(file[:len(file)/2]) + "\x00", "kind: Cluster"} {
		if _, err := kops.ParseKeyset(name, []byte(damaged)); err == nil || strings.Contains(err.Error(), "LS0t") {
			t.Errorf("a damaged keyset gave %v", err)
		}
	}
}
