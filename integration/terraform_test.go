package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
)

func TestTerraformClusterWithAnIntermediateCA(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 1, Terraform: true})
	old := takeCredentials(t, l)
	// Like kOps' ebs-csi-controller, this comes back to the only master however often it is evicted.
	l.MustRun("kubectl", "patch", "deployment/no-token", "--namespace", "samples", "--patch",
		`{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}],"nodeSelector":{"node-role.kubernetes.io/control-plane":""}}}}}`)
	rotate := "rotate --yes --only kubernetes-ca"

	expectExit(t, l, exitRefused, rotate+" --keypair kubernetes-ca="+intermediateCA(t, x509.KeyUsageCertSign), "key usage")
	keypair := " --keypair kubernetes-ca=" + intermediateCA(t, x509.KeyUsageCertSign|x509.KeyUsageCRLSign)
	expectExit(t, l, exitPaused, rotate+keypair, "terraform apply")
	expectExit(t, l, exitPaused, rotate, "terraform apply")
	l.MustRun("terraform", "apply")
	expectExit(t, l, exitDone, rotate+" --phase stage")
	l.MustRun("rotator", "rotate", "--yes", "--apply-command", "terraform apply")

	// Terraform costs a node one roll more.
	expectNoRefusals(t, l, labreport.Replaced{Masters: 3, Nodes: 2})
	if issuer := keysetsByKops(t, l)["kubernetes-ca"].Primary.Certificate.Certificate.Issuer.CommonName; issuer != "offline root" {
		t.Errorf("the CA was issued by %q", issuer)
	}
	old.expect(t, l, http.StatusUnauthorized, adminCertificate)
}

// intermediateCA writes a CA under a root whose key is thrown away, and returns "certificate,key".
func intermediateCA(t *testing.T, usage x509.KeyUsage) string {
	t.Helper()
	template := func(name string) *x509.Certificate {
		return &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: usage,
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		}
	}
	rootKey := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	certificate := must(x509.CreateCertificate(rand.Reader, template("cluster"), template("offline root"), key.Public(), rootKey))(t)
	pemFile := func(kind string, der []byte) string {
		return tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return pemFile("CERTIFICATE", certificate) + "," + pemFile("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))(t))
}
