package kops

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Any other line that looks like an assignment could be the end of a key in base64, and must not become a name.
var scriptVariable = regexp.MustCompile(`^(?:(NODEUP_)\w+|export (\w+))=`)

// userDataSettings digests each part of user data that a rotation leaves alone. The names are safe to print.
func userDataSettings(userData []byte, env fields) map[string]string {
	parts := map[string][]byte{}
	for name, value := range without(without(env, "NodeupConfigHash"), "ConfigServer", "CACertificates") {
		parts[name+" in the user data"] = value
	}
	script := compressed.ReplaceAll(hereDocument.ReplaceAll(userData, []byte("plain")), []byte("compressed"))
	for line := range bytes.Lines(script) {
		// Pasting a script into an EC2NodeClass can change its spacing.
		line = bytes.TrimSpace(line)
		name := "the scripts in the user data"
		switch match := scriptVariable.FindSubmatch(line); {
		case len(line) == 0:
			continue
		case match == nil:
		case match[1] != nil:
			name = "the release of nodeup, which is kOps' own"
		default:
			name = string(match[2]) + " in the user data"
		}
		parts[name] = append(append(parts[name], line...), '\n')
	}
	settings := map[string]string{}
	for name, part := range parts {
		settings[name] = shortDigest(part)
	}
	return settings
}

// configSettings digests all of a nodeup config that a rotation leaves alone.
func configSettings(config fields) string {
	config = without(without(config, "CAs"), "KeypairIDs")
	config = without(without(config, "APIServerConfig", "ServiceAccountPublicKeys"), "APIServerConfig", "EncryptionConfigSecretHash")
	encoded, _ := json.Marshal(config) // it was read from JSON
	return shortDigest(encoded)
}

// without returns a copy that lacks the field at a path.
func without(object fields, path ...string) fields {
	object = maps.Clone(object)
	var inner fields
	if len(path) == 1 {
		delete(object, path[0])
	} else if object.get(path[0], &inner) == nil {
		set(object, path[0], without(inner, path[1:]...))
	}
	return object
}

func shortDigest(data []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(data)) }

// APIServerSettings are the kubeAPIServer of a nodeup config.
type APIServerSettings map[string]json.RawMessage

// Issuers lists the token issuers that the API server accepts. It issues as the first.
func (s APIServerSettings) Issuers() []string {
	return slices.Concat(valuesOf(s["serviceAccountIssuer"]), valuesOf(s["additionalServiceAccountIssuers"]))
}

// ChangedFlags names those flags of a running API server to which these settings give another value.
// It knows a flag by its field's name, so it misses one that kOps spells otherwise, adds or drops.
func (s APIServerSettings) ChangedFlags(args []string) []string {
	running, spelled := map[string][]string{}, map[string]string{}
	for _, arg := range args {
		if flag, value, isFlag := strings.Cut(arg, "="); isFlag && strings.HasPrefix(flag, "--") {
			field := strings.ReplaceAll(flag, "-", "")
			running[field], spelled[field] = append(running[field], strings.Split(value, ",")...), flag
		}
	}
	var changed []string
	for field, value := range s {
		has, given := running[strings.ToLower(field)]
		if given && !setByNodeup.MatchString(field) && !slices.Equal(slices.Sorted(slices.Values(has)), valuesOf(value)) {
			changed = append(changed, spelled[strings.ToLower(field)])
		}
	}
	slices.Sort(changed)
	return changed
}

// setByNodeup matches the fields that nodeup replaces or adds to.
var setByNodeup = regexp.MustCompile(`File$|^(advertiseAddress|enableAdmissionPlugins|serviceAccountIssuer|encryptionProviderConfig)$|^(etcd|oidc|kubeletClient)`)

// valuesOf lists a field's values as a flag would, sorted.
func valuesOf(field json.RawMessage) []string {
	var text string
	var list []string
	var pairs map[string]string
	switch {
	case len(field) == 0:
		return nil
	case json.Unmarshal(field, &text) == nil:
	case json.Unmarshal(field, &list) == nil:
		text = strings.Join(list, ",")
	case json.Unmarshal(field, &pairs) == nil:
		for key, value := range pairs {
			list = append(list, key+"="+value)
		}
		text = strings.Join(list, ",")
	default:
		text = string(field)
	}
	return slices.Sorted(strings.SplitSeq(text, ","))
}
