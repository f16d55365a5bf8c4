package integration

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/kops/upup/pkg/fi"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/master"
	"rotator/integration/lab/node"
	labreport "rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

const apiServerDir = "/srv/kubernetes/kube-apiserver/"

// masterFiles pairs each credential of a simulated master with the file that nodeup writes.
var masterFiles = map[string]string{
	"server.crt":                         apiServerDir + "server.crt",
	"kubelet-api.crt":                    apiServerDir + "kubelet-api.crt",
	"aggregator.crt":                     apiServerDir + "apiserver-aggregator.crt",
	"etcd-client.crt":                    apiServerDir + "etcd-client.crt",
	"service-account.key":                apiServerDir + "service-account.key",
	"service-account.pub":                apiServerDir + "service-account.pub",
	"known_tokens.csv":                   apiServerDir + "known_tokens.csv",
	"encryptionconfig.yaml":              apiServerDir + "encryptionconfig.yaml",
	"apiserver-aggregator-ca.bundle":     apiServerDir + "apiserver-aggregator-ca.crt",
	"etcd-clients-ca.bundle":             apiServerDir + "etcd-ca.crt",
	"kubernetes-ca.bundle":               "/srv/kubernetes/ca.crt",
	"etcd-peers-ca-main.bundle":          "/etc/kubernetes/pki/etcd-manager-main/etcd-peers-ca.crt",
	"etcd-peers-ca-events.bundle":        "/etc/kubernetes/pki/etcd-manager-events/etcd-peers-ca.crt",
	"kube-controller-manager.kubeconfig": "/var/lib/kube-controller-manager/kubeconfig",
	"kube-scheduler.kubeconfig":          "/var/lib/kube-scheduler/kubeconfig",
}

// expectSimulationAgrees provisions the newest real master again as the simulated lab would, and compares who signs
// and who trusts what, its kubelet included.
func expectSimulationAgrees(t *testing.T, l *labtest.Lab) {
	var id string
	for _, instance := range l.Report().Instances {
		if instance.Role == labreport.Master {
			id = instance.ID
		}
	}
	env := must(state.ParseUserData(must(l.AWS.UserData(t.Context(), id))(t)))(t)
	spec := master.Spec{ID: id, Dir: t.TempDir(), Seat: master.Seat{IP: "127.0.0.1"}, BalancerIP: "127.0.0.1", Config: must(l.Store.NodeupConfig(t.Context(), env))(t)}
	simulated := must(master.Provision(t.Context(), spec, l.Store))(t)

	keysets := keysetsByKops(t, l)
	compare := func(path string, simulation []byte) {
		truth := []byte(fileContent(t, l.OnMachine(id, path)))
		if want, got := describeFile(t, keysets, path, truth), describeFile(t, keysets, path, simulation); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s holds\n  %s\nand the simulation\n  %s", path, strings.Join(want, "\n  "), strings.Join(got, "\n  "))
		}
	}
	for name, path := range masterFiles {
		compare(path, []byte(fileContent(t, filepath.Join(spec.Dir, name))))
	}
	kubelet := node.Spec{Name: id, IP: "127.0.0.1"}
	if err := kubelet.Certify(simulated.Signer); err != nil {
		t.Fatal(err)
	}
	compare("/srv/kubernetes/kubelet-server.crt", kubelet.Server.CertPEM)
}

// describeFile says what a file's credentials are, without anything secret or random.
func describeFile(t *testing.T, keysets map[string]*fi.Keyset, path string, content []byte) (parts []string) {
	switch filepath.Ext(path) {
	case ".csv", ".yaml":
		for _, line := range slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(content)), "\n")) {
			parts = append(parts, fmt.Sprintf("a line with the digest %.6x", sha256.Sum256([]byte(line))))
		}
		return parts
	case "":
		config := must(clientcmd.Load(content))(t)
		current := config.Contexts[config.CurrentContext]
		content = slices.Concat(config.AuthInfos[current.AuthInfo].ClientCertificateData, config.Clusters[current.Cluster].CertificateAuthorityData)
	}
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			parts = append(parts, describeCertificate(keysets, must(x509.ParseCertificate(block.Bytes))(t)))
			continue
		}
		key := must(keyutil.ParsePublicKeysPEM(pem.EncodeToMemory(block)))(t)[0]
		parts = append(parts, "the key "+nameKey(keysets, func(stored *x509.Certificate) bool {
			return stored.PublicKey.(interface{ Equal(crypto.PublicKey) bool }).Equal(key)
		}))
	}
	return parts
}

func describeCertificate(keysets map[string]*fi.Keyset, c *x509.Certificate) string {
	if c.IsCA {
		return "the CA " + nameKey(keysets, c.Equal)
	}
	return fmt.Sprintf("%s for %v, signed by %s", c.Subject, c.ExtKeyUsage,
		nameKey(keysets, func(stored *x509.Certificate) bool { return c.CheckSignatureFrom(stored) == nil }))
}

func nameKey(keysets map[string]*fi.Keyset, matches func(*x509.Certificate) bool) string {
	for name, keyset := range keysets {
		for _, id := range slices.Sorted(maps.Keys(keyset.Items)) { // a bridge and its companion have one key
			if matches(keyset.Items[id].Certificate.Certificate) {
				return name + " " + id
			}
		}
	}
	return "that no keyset has"
}
