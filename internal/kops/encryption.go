package kops

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"

	"sigs.k8s.io/yaml"
)

// EncryptionSecret is the kOps secret that holds the EncryptionConfiguration.
const EncryptionSecret = "encryptionconfig"

// keyedProviders hold their keys in the file. A KMS key is rotated in KMS.
var keyedProviders = []string{"aescbc", "aesgcm", "secretbox"}

// EncryptionKey is a key of an EncryptionConfiguration.
type EncryptionKey struct {
	Name   string
	Secret []byte
}

// KeyPlace is where a new encryption key stands among the old ones.
type KeyPlace int

// The places.
const (
	ReadsOnly KeyPlace = iota // after the old keys
	Writes                    // before them
	Alone                     // instead of them
)

// EncryptionHash is how a nodeup config names an EncryptionConfiguration.
func EncryptionHash(config []byte) string {
	sum := sha256.Sum256(config)
	return base64.URLEncoding.EncodeToString(sum[:])
}

// EncryptedResources lists the resources that are written with a key in the file.
func EncryptedResources(config []byte) ([]string, error) {
	var covered []string
	_, err := editRules(config, func(rule fields, providers []fields) ([]fields, error) {
		var resources []string
		err := rule.get("resources", &resources)
		covered = append(covered, resources...)
		return providers, err
	})
	return covered, err
}

// WithEncryptionKey adds a key to each rule that writes with a key in the file.
func WithEncryptionKey(config []byte, key EncryptionKey, place KeyPlace) ([]byte, error) {
	added := fields{}
	set(added, "name", key.Name)
	set(added, "secret", key.Secret)
	return editRules(config, func(_ fields, providers []fields) ([]fields, error) {
		kind := keyedKind(providers[0])
		var settings fields
		var keys []fields
		if err := providers[0].get(kind, &settings); err != nil {
			return nil, err
		}
		if err := settings.get("keys", &keys); err != nil {
			return nil, err
		}
		switch place {
		case ReadsOnly:
			keys = append(keys, added)
		case Writes:
			keys = append([]fields{added}, keys...)
		case Alone:
			keys = []fields{added}
			keyless := slices.DeleteFunc(providers[1:], func(other fields) bool { return keyedKind(other) != "" })
			providers = append(providers[:1], keyless...)
		}
		set(settings, "keys", keys)
		set(providers[0], kind, settings)
		return providers, nil
	})
}

// editRules edits the rules whose first provider, the one that writes, has keys.
func editRules(config []byte, edit func(rule fields, providers []fields) ([]fields, error)) ([]byte, error) {
	// A parser's own error could quote a key.
	malformed := errors.New("the secret encryptionconfig is not a well-formed EncryptionConfiguration")
	var root fields
	var rules []fields
	if yaml.Unmarshal(config, &root) != nil || root.get("resources", &rules) != nil {
		return nil, malformed
	}
	for _, rule := range rules {
		var providers []fields
		if rule.get("providers", &providers) != nil || len(providers) == 0 {
			return nil, malformed
		}
		if keyedKind(providers[0]) == "" {
			continue
		}
		providers, err := edit(rule, providers)
		if err != nil {
			return nil, malformed
		}
		set(rule, "providers", providers)
	}
	set(root, "resources", rules)
	return yaml.Marshal(root)
}

func keyedKind(provider fields) string {
	for _, kind := range keyedProviders {
		if settings, found := provider[kind]; found && string(settings) != "null" {
			return kind
		}
	}
	return ""
}
