package handout

import (
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/internal/kube"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// How API servers name a credential in their audit logs.
const (
	CertificateIDPrefix = "X509SHA256="
	TokenIDPrefix       = "JTI="
	// AccountPrefix opens the user name of a service account.
	AccountPrefix = "system:serviceaccount:"
)

// Credential is a kubeconfig's user, and what may be recorded of it. The zero value is no user.
type Credential struct {
	Record    Record
	user      *api.AuthInfo
	namespace string
}

// End is when a credential should end, and a warning if its CA has a say in that.
func End(ca pki.Key, now time.Time, validity time.Duration) (end time.Time, warning string) {
	end, caEnd := now.Add(validity), ca.Certificate.NotAfter
	switch {
	case !now.Before(caEnd): // no refusal, since a hook may ask for one during the emergency that mends this
		return end, fmt.Sprintf("the CA expired on %s, so this kubeconfig does not work: see `rotator rotate --strategy emergency`", Moment(caEnd))
	case end.After(caEnd):
		return caEnd, fmt.Sprintf("--validity is capped at %s, when the CA expires", Moment(caEnd))
	}
	return end, ""
}

// Moment prints a time for a message.
func Moment(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") }

// Certificate signs a client certificate for a new private key.
func Certificate(ca pki.Key, user string, groups []string, end time.Time) (Credential, error) {
	issued, err := ca.IssueClientUntil(pkix.Name{CommonName: user, Organization: groups}, end)
	if err != nil {
		return Credential{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	if err != nil {
		return Credential{}, err
	}
	return Credential{
		Record: Record{
			User: user, Groups: groups, Keyset: phases.Reaching(phases.PodCA), KeyID: ca.ID, ExpiresAt: issued.Leaf.NotAfter.UTC(),
			CredentialID: fmt.Sprintf("%s%x", CertificateIDPrefix, sha256.Sum256(issued.Leaf.Raw)),
		},
		user: &api.AuthInfo{
			ClientCertificateData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Leaf.Raw}),
			ClientKeyData:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		},
	}, nil
}

// Token describes what an API server signed. Its key stays unnamed if the keyset lacks it, as with an external signer.
func Token(signers pki.Keyset, account kube.Ref, token string, end time.Time) Credential {
	signer, claims, _ := signers.TokenSigner(token)
	record := Record{User: AccountPrefix + account.Namespace + ":" + account.Name, Keyset: phases.Reaching(phases.PodTokens), KeyID: signer.ID, ExpiresAt: end.UTC()}
	var named struct{ JTI string }
	if json.Unmarshal(claims, &named) == nil && named.JTI != "" {
		record.CredentialID = TokenIDPrefix + named.JTI
	}
	return Credential{Record: record, user: &api.AuthInfo{Token: token}, namespace: account.Namespace}
}

// Kubeconfig names its cluster, context and user after the cluster, as kOps does.
func Kubeconfig(cluster string, endpoint kube.Endpoint, roots []pki.Key, credential Credential) ([]byte, error) {
	config := api.Config{
		CurrentContext: cluster,
		Contexts:       map[string]*api.Context{cluster: {Cluster: cluster, Namespace: credential.namespace}},
		Clusters: map[string]*api.Cluster{cluster: {
			Server:                   endpoint.Server,
			TLSServerName:            endpoint.TLSServerName,
			ProxyURL:                 endpoint.ProxyURL,
			CertificateAuthorityData: pki.Bundle(roots),
		}},
	}
	if credential.user != nil {
		config.Contexts[cluster].AuthInfo = cluster
		config.AuthInfos = map[string]*api.AuthInfo{cluster: credential.user}
	}
	return clientcmd.Write(config)
}
