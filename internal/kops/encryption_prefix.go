package kops

import (
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"
)

// EncryptionRule is how an EncryptionConfiguration has some resources stored.
type EncryptionRule struct {
	Resources []string
	// Prefix starts each value that the rule writes. It is "" unless the key is in the file.
	Prefix string
}

// EncryptionRules lists the rules in order. The first that names a resource counts.
func EncryptionRules(config []byte) ([]EncryptionRule, error) {
	var parsed struct {
		Resources []struct {
			Resources []string
			Providers []map[string]*struct{ Keys []struct{ Name string } }
		}
	}
	if yaml.Unmarshal(config, &parsed) != nil { // its own error could quote a key
		return nil, errors.New("the secret encryptionconfig is not a well-formed EncryptionConfiguration")
	}
	var rules []EncryptionRule
	for _, entry := range parsed.Resources {
		rule := EncryptionRule{Resources: entry.Resources}
		for _, kind := range keyedProviders {
			if len(entry.Providers) == 0 {
				break
			}
			if writer := entry.Providers[0][kind]; writer != nil && len(writer.Keys) > 0 {
				rule.Prefix = fmt.Sprintf("k8s:enc:%s:v1:%s:", kind, writer.Keys[0].Name)
			}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}
