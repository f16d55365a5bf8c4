package standin

import (
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/state"
)

const jwksFile = "openid/v1/jwks"

// credentials are the keysets and secrets that boot configuration depends on.
type credentials struct {
	keysets          map[string]state.Keyset
	encryptionConfig []byte
	keyPair          string // the SSH key's name in EC2, or ""
}

// bootConfig returns a group's kube_env.yaml and the nodeupconfig.yaml that it pins.
func (k credentials) bootConfig(c cluster, g group, store state.Store) (state.KubeEnv, []byte, error) {
	env := state.KubeEnv{CloudProvider: "aws", ClusterName: c.name, InstanceGroupName: g.name}
	config := state.NodeupConfig{
		CAs:               map[string]string{},
		ClusterName:       c.name,
		KeypairIDs:        map[string]string{state.KubernetesCA: k.keysets[state.KubernetesCA].SigningID()},
		KubeletConfig:     kubeletConfig(g.spec),
		KubernetesVersion: c.spec.KubernetesVersion,
	}
	if g.spec.isMaster() {
		env.InstanceGroupRole, env.ConfigBase = state.RoleControlPlane, store.URL("")
		if err := k.addControlPlane(&config, c.spec); err != nil {
			return env, nil, err
		}
	} else {
		env.InstanceGroupRole = state.RoleNode
		env.ConfigServer = &state.ConfigServer{
			CACertificates: string(k.keysets[state.KubernetesCA].Bundle()),
			Servers:        []string{"https://kops-controller.internal." + c.name + ":3988/"},
		}
	}
	data, err := yaml.Marshal(config)
	env.NodeupConfigHash = state.Hash(data)
	return env, data, err
}

func (k credentials) addControlPlane(config *state.NodeupConfig, spec clusterSpec) error {
	for name, keyset := range k.keysets {
		config.KeypairIDs[name] = keyset.SigningID()
		if name != state.ServiceAccount {
			config.CAs[name] = string(keyset.Bundle())
		}
	}
	for _, etcd := range spec.EtcdClusters {
		config.EtcdClusterNames = append(config.EtcdClusterNames, etcd.Name)
	}
	api := &state.APIServerConfig{KubeAPIServer: spec.KubeAPIServer}
	if spec.EncryptionConfig {
		sum := sha256.Sum256(k.encryptionConfig)
		api.EncryptionConfigSecretHash = base64.URLEncoding.EncodeToString(sum[:])
	}
	signers, err := k.tokenSigners()
	for _, signer := range signers {
		api.ServiceAccountPublicKeys += string(pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: signer.RawSubjectPublicKeyInfo}))
	}
	config.APIServerConfig = api
	return err
}

func kubeletConfig(spec groupSpec) state.KubeletConfig {
	config := state.KubeletConfig{
		NodeLabels: map[string]string{"node-role.kubernetes.io/" + spec.role(): ""},
		Taints:     spec.Taints,
	}
	if spec.isMaster() {
		config.NodeLabels["kops.k8s.io/kops-controller-pki"] = ""
		config.NodeLabels["node.kubernetes.io/exclude-from-external-load-balancers"] = ""
		config.Taints = append(config.Taints, "node-role.kubernetes.io/control-plane=:NoSchedule")
	}
	maps.Copy(config.NodeLabels, spec.NodeLabels)
	return config
}

// tokenSigners are the certificates of the trusted service-account keys.
func (k credentials) tokenSigners() ([]*x509.Certificate, error) {
	var signers []*x509.Certificate
	for _, key := range k.keysets[state.ServiceAccount].Trusted() {
		block, _ := pem.Decode(key.PublicMaterial)
		if block == nil {
			return nil, fmt.Errorf("service-account key %s holds no PEM certificate", key.ID)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("service-account key %s: %w", key.ID, err)
		}
		signers = append(signers, certificate)
	}
	return signers, nil
}

// jwks is the published key set. Like kOps', it leaves out a key whose certificate has another name.
func (k credentials) jwks() ([]byte, error) {
	signers, err := k.tokenSigners()
	if err != nil {
		return nil, err
	}
	var keys []map[string]string
	encode := base64.RawURLEncoding.EncodeToString
	for _, signer := range signers {
		public, isRSA := signer.PublicKey.(*rsa.PublicKey)
		if !isRSA || signer.Subject.CommonName != state.ServiceAccount {
			continue
		}
		id := sha256.Sum256(signer.RawSubjectPublicKeyInfo)
		keys = append(keys, map[string]string{
			"use": "sig", "kty": "RSA", "alg": "RS256", "kid": encode(id[:]),
			"n": encode(public.N.Bytes()), "e": encode(big.NewInt(int64(public.E)).Bytes()),
		})
	}
	return json.MarshalIndent(map[string][]map[string]string{"keys": keys}, "", "")
}
