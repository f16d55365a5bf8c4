package probe

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	kopspki "k8s.io/kops/pkg/pki"
)

func TestIssuedAtUndoesTheBackdatingOfKops(t *testing.T) {
	before := time.Now().Truncate(time.Second)
	issued, _, _, err := kopspki.IssueCert(t.Context(), &kopspki.IssueCertRequest{Type: "ca", Subject: pkix.Name{CommonName: "test"}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	if got := IssuedAt(issued.Certificate, now); got.Before(before) || got.After(now) {
		t.Errorf("issued from %v to %v, and read as %v", before, now, got)
	}
	if hourAgo := now.Add(-time.Hour); !IssuedAt(&x509.Certificate{NotBefore: hourAgo}, now).Equal(hourAgo) {
		t.Error("a certificate that was not backdated is from the future")
	}
}
