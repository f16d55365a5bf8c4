package kops_test

import (
	"crypto/x509"
	"slices"
	"testing"
	"time"

	"rotator/internal/chain"
	"rotator/internal/kops"
	"rotator/pkg/pki"

	kopspki "k8s.io/kops/pkg/pki"
)

func TestKopsSignsWithTheBridgeAndBundlesBothCertificates(t *testing.T) {
	file, original := writtenByKops(t)
	keyset, err := kops.ParseKeyset(name, file)
	check(t, err)
	old, _ := keyset.Key(original.Primary.Id)
	added, err := pki.NewKey(name, pki.NewKeyID(time.Now()))
	check(t, err)
	bridge, err := chain.Pair{Chain: []*x509.Certificate{old.Certificate}, Key: old.Private}.Bridge(chain.Pair{Chain: []*x509.Certificate{added.Certificate}, Key: added.Private})
	check(t, err)
	keyset, err = keyset.Add(added).Arrange(added.ID, []string{old.ID, added.ID}, time.Now())
	check(t, err)

	for _, step := range []struct {
		bridge, sent *x509.Certificate
		bundled      int
	}{{bridge, bridge, 3}, {nil, added.Certificate, 2}, {bridge, bridge, 3}} {
		file, err = kops.EncodeKeyset(file, keyset.WithBridge(added.ID, step.bridge))
		check(t, err)
		theirs := readByKops(t, file)
		bundle, err := theirs.ToCertificateBytes()
		check(t, err)
		sent := theirs.Primary.Certificate.Certificate
		if theirs.Primary.Id != added.ID || !sent.Equal(step.sent) || kopspki.BuildTypeDescription(sent) != "ca" || len(chain.Parse(bundle)) != step.bundled {
			t.Errorf("kOps signs with %s, issued by %s, and bundles %d", theirs.Primary.Id, sent.Issuer, len(chain.Parse(bundle)))
		}
		ours, err := kops.ParseKeyset(name, file)
		check(t, err)
		key, _ := ours.Key(added.ID)
		if anchors := ours.AnchorsIn(bundle); !key.Certificate.Equal(added.Certificate) || !key.Bridge.Equal(step.bridge) || !slices.Equal(anchors, ours.TrustedIDs()) || len(anchors) != 2 {
			t.Errorf("read back, the bundle has %v, and the key the bridge %t", anchors, key.Bridge != nil)
		}
	}
}
