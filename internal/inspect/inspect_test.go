package inspect

import (
	"testing"
	"time"

	"rotator/internal/report"
	"rotator/pkg/pki"
)

func TestKeysOfAnOldCluster(t *testing.T) {
	now := time.Now()
	fresh, err := pki.NewKey("kubernetes-ca", pki.NewKeyID(now))
	if err != nil {
		t.Fatal(err)
	}
	issued := *fresh.Certificate
	issued.RawIssuer, issued.Issuer.CommonName, issued.NotBefore = []byte("another"), "Example Root", now.AddDate(-3, 0, 0)
	keyset := pki.Keyset{Name: "kubernetes-ca", PrimaryID: fresh.ID, Keys: []pki.Key{
		{ID: "legacy", Certificate: fresh.Certificate, DistrustedAt: now},
		{ID: "3"},
		{ID: pki.NewKeyID(now), Certificate: &issued},
		fresh,
	}}

	got := describeKeys(keyset, true)
	for i, want := range []report.Inspected{
		{State: report.KeySigning, Signer: report.SelfSigned, CreatedAt: now.Truncate(time.Second)},
		{State: report.KeyTrusted, Signer: "Example Root", CreatedAt: issued.NotBefore},
		{State: report.KeyTrusted, Note: "key 3 has no certificate"},
		{State: report.KeyDistrusted, Signer: report.SelfSigned, CreatedAt: fresh.Certificate.NotBefore},
	} {
		if got[i].State != want.State || got[i].Signer != want.Signer || got[i].Note != want.Note || !got[i].CreatedAt.Equal(want.CreatedAt) {
			t.Errorf("key %d is %+v, want %+v", i, got[i], want)
		}
	}
}
