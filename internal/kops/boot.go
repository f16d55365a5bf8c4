package kops

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"sigs.k8s.io/yaml"
)

// Boot is the part of an instance's user data that decides its credentials.
type Boot struct {
	InstanceGroup string
	ConfigHash    string // of the only nodeup config with which it can boot
	RootCAs       []byte // a node's kubernetes-ca bundle, which is nowhere else
	// Settings has a digest of each of its other parts, by a name that is safe to print.
	Settings map[string]string
}

// A MIME multipart carries the script unencoded, so these find it there too.
var (
	hereDocument = regexp.MustCompile(`(?s)cat > conf/kube_env\.yaml << '__EOF_KUBE_ENV'\r?\n(.*?)__EOF_KUBE_ENV`)
	compressed   = regexp.MustCompile(`echo "([A-Za-z0-9+/=]+)" \| base64 -d \| gzip -d > conf/kube_env\.yaml`)
)

// largestKubeEnv is many times what EC2 allows for user data that is not compressed.
const largestKubeEnv = 256 << 10

// ParseUserData finds kube_env.yaml in user data.
func ParseUserData(userData []byte) (Boot, error) {
	env, err := kubeEnv(userData)
	if err != nil {
		return Boot{}, err
	}
	var parsed struct {
		InstanceGroupName string
		NodeupConfigHash  string
		ConfigServer      struct{ CACertificates string }
	}
	whole, err := parseYAML(env, &parsed)
	if err != nil || parsed.NodeupConfigHash == "" {
		return Boot{}, errors.New("its kube_env.yaml names no nodeup config")
	}
	return Boot{parsed.InstanceGroupName, parsed.NodeupConfigHash, []byte(parsed.ConfigServer.CACertificates), userDataSettings(userData, whole)}, nil
}

// parseYAML fills in what rotator knows of a document, and returns all of it. Its error may quote a secret.
func parseYAML[T any](data []byte, known *T) (fields, error) {
	document, err := yaml.YAMLToJSON(data)
	if err != nil {
		return nil, err
	}
	var whole fields
	err = errors.Join(json.Unmarshal(document, known), json.Unmarshal(document, &whole))
	return whole, err
}

func kubeEnv(userData []byte) ([]byte, error) {
	if match := hereDocument.FindSubmatch(userData); match != nil {
		return match[1], nil
	}
	match := compressed.FindSubmatch(userData)
	if match == nil {
		return nil, errors.New("its user data holds no kube_env.yaml")
	}
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(match[1])))
	if err != nil {
		return nil, fmt.Errorf("its compressed kube_env.yaml is damaged: %w", err)
	}
	env, err := io.ReadAll(io.LimitReader(reader, largestKubeEnv+1))
	if len(env) > largestKubeEnv {
		return nil, fmt.Errorf("its compressed kube_env.yaml holds more than %d KiB, the most that rotator reads", largestKubeEnv>>10)
	}
	if err != nil {
		return nil, fmt.Errorf("its compressed kube_env.yaml is damaged: %w", err)
	}
	return env, nil
}

// NodeupConfig is what rotator reads of a group's nodeupconfig.yaml.
type NodeupConfig struct {
	Hash           string
	Signers        map[string]string // key IDs by keyset
	Bundles        map[string]string // PEM by keyset
	EncryptionHash string
	Held           bool // by HoldBoots

	Settings          string // a digest of all but its keys
	KubernetesVersion string
	APIServer         APIServerSettings
	Manifests         []string // the URLs of etcd's static pods, whose content its hash does not cover
}

// ParseNodeupConfig reads a nodeupconfig.yaml.
func ParseNodeupConfig(data []byte) (NodeupConfig, error) {
	var parsed struct {
		CAs               map[string]string
		KeypairIDs        map[string]string
		KubernetesVersion string
		EtcdManifests     []string
		APIServerConfig   struct {
			KubeAPIServer              APIServerSettings
			ServiceAccountPublicKeys   string
			EncryptionConfigSecretHash string
		}
	}
	whole, err := parseYAML(data, &parsed)
	if err != nil || len(parsed.KeypairIDs) == 0 {
		return NodeupConfig{}, errors.New("it names no keys")
	}
	if keys := parsed.APIServerConfig.ServiceAccountPublicKeys; keys != "" && parsed.CAs != nil {
		parsed.CAs["service-account"] = keys
	}
	return NodeupConfig{
		Hash: configHash(data), Signers: parsed.KeypairIDs, Bundles: parsed.CAs, EncryptionHash: parsed.APIServerConfig.EncryptionConfigSecretHash,
		Settings: configSettings(whole), KubernetesVersion: parsed.KubernetesVersion, APIServer: parsed.APIServerConfig.KubeAPIServer, Manifests: parsed.EtcdManifests,
	}, nil
}

// NodeupConfig reads what a group's next instance would be configured with.
// It returns known, unparsed, if the file still has that hash.
func (c *Cluster) NodeupConfig(ctx context.Context, group InstanceGroup, known NodeupConfig) (NodeupConfig, error) {
	url := c.nodeupConfigURL(group)
	object, err := c.store.Get(ctx, url)
	if err != nil {
		return known, err
	}
	data, held := bytes.CutSuffix(object.Data, []byte(heldMark))
	config := known
	if configHash(data) != known.Hash {
		if config, err = ParseNodeupConfig(data); err != nil {
			return config, unreadable(url, err)
		}
	}
	config.Held = held
	return config, nil
}

func configHash(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}
