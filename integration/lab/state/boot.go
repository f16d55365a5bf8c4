package state

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"

	"sigs.k8s.io/yaml"
)

// The roles of instance groups, as user data spells them.
const (
	RoleControlPlane = "ControlPlane"
	RoleNode         = "Node"
)

// KubeEnv is the part of an instance's user data that says what to boot.
type KubeEnv struct {
	CloudProvider     string
	ClusterName       string
	ConfigBase        string        `json:",omitempty"`
	ConfigServer      *ConfigServer `json:",omitempty"`
	InstanceGroupName string
	InstanceGroupRole string
	NodeupConfigHash  string
}

// ConfigServer says where a node asks for its certificates, and holds the only CA bundle that it has.
type ConfigServer struct {
	CACertificates string
	Servers        []string `json:"servers"`
}

// NodeupConfig is a nodeupconfig.yaml.
type NodeupConfig struct {
	APIServerConfig   *APIServerConfig `json:",omitempty"`
	CAs               map[string]string
	ClusterName       string
	EtcdClusterNames  []string `json:",omitempty"`
	KeypairIDs        map[string]string
	KubeletConfig     KubeletConfig
	KubernetesVersion string
}

// APIServerConfig is what only masters are told.
type APIServerConfig struct {
	KubeAPIServer              KubeAPIServer
	EncryptionConfigSecretHash string `json:",omitempty"`
	ServiceAccountPublicKeys   string
}

// KubeAPIServer holds the API server's settings.
type KubeAPIServer struct {
	APIAudiences          []string `json:"apiAudiences,omitempty"`
	ServiceAccountIssuer  string   `json:"serviceAccountIssuer,omitempty"`
	ServiceAccountJWKSURI string   `json:"serviceAccountJWKSURI,omitempty"`
	ServiceClusterIPRange string   `json:"serviceClusterIPRange,omitempty"`
	TokenAuthFile         string   `json:"tokenAuthFile,omitempty"`
}

// KubeletConfig holds the labels and taints of a group's Nodes.
type KubeletConfig struct {
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	Taints     []string          `json:"taints,omitempty"`
}

// NodeupConfigFile is where the store keeps the configuration that e names.
func (e KubeEnv) NodeupConfigFile() string {
	folder := "node"
	if e.InstanceGroupRole == RoleControlPlane {
		folder = "control-plane"
	}
	return "igconfig/" + folder + "/" + e.InstanceGroupName + "/nodeupconfig.yaml"
}

// Hash is the digest by which user data pins a nodeupconfig.yaml.
func Hash(nodeupConfig []byte) string {
	sum := sha256.Sum256(nodeupConfig)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// UserData wraps e in a script, in the way that kOps does.
func (e KubeEnv) UserData() ([]byte, error) {
	body, err := yaml.Marshal(e)
	return fmt.Appendf(nil, "#!/bin/bash\ncat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\n%s\n__EOF_KUBE_ENV\n", body), err
}

var kubeEnvDocument = regexp.MustCompile(`(?s)<< '__EOF_KUBE_ENV'\n(.*?)\n__EOF_KUBE_ENV`)

// KubeEnvFile cuts kube_env.yaml out of user data that is not compressed.
func KubeEnvFile(userData []byte) ([]byte, error) {
	match := kubeEnvDocument.FindSubmatch(userData)
	if match == nil {
		return nil, errors.New("the user data holds no plain kube_env.yaml")
	}
	return match[1], nil
}

// ParseUserData finds the KubeEnv in user data that is not compressed.
func ParseUserData(userData []byte) (KubeEnv, error) {
	var env KubeEnv
	file, err := KubeEnvFile(userData)
	if err == nil {
		err = yaml.Unmarshal(file, &env)
	}
	return env, err
}

// NodeupConfig reads the configuration that env names, and refuses one that has changed since.
func (s Store) NodeupConfig(ctx context.Context, env KubeEnv) (NodeupConfig, error) {
	var config NodeupConfig
	data, err := s.Read(ctx, env.NodeupConfigFile())
	if err != nil {
		return config, err
	}
	if Hash(data) != env.NodeupConfigHash {
		return config, fmt.Errorf("%s no longer has the hash that the user data names", env.NodeupConfigFile())
	}
	err = yaml.Unmarshal(data, &config)
	return config, err
}
