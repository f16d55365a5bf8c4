package model

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rotator/internal/kops"
)

type keyset struct {
	holding
	all    keys // the distrusted too
	ids    map[keys]string
	bridge bridge
}

var keysetURLs = func() (urls [credentialCount]string) {
	for name := range keysetCount {
		urls[name] = configBase + "/pki/private/" + name.String() + "/keyset.yaml"
	}
	urls[encryptionKey] = secretURL(kops.EncryptionSecret)
	return urls
}()

func (w *world) keyset(name credential) keyset {
	if o := w.objects[keysetURLs[name]]; o != nil {
		return o.keyset
	}
	return keyset{}
}

// stored is what a full update would give a control-plane machine.
func (w *world) stored() (all credentials) {
	for name := range credentialCount {
		all[name] = w.keyset(name).holding
	}
	return all
}

func (w *world) readKeyset(name credential, data []byte) keyset {
	var file struct {
		Spec struct {
			PrimaryID string `yaml:"primaryId"`
			Keys      []struct {
				ID         string `yaml:"id"`
				Distrusted string `yaml:"distrustTimestamp"`
				Public     string `yaml:"publicMaterial"`
				Private    string `yaml:"privateMaterial"`
			}
		}
	}
	if yaml.Unmarshal(data, &file) != nil {
		w.violate("kOps cannot read the keyset %v", name)
	}
	set := keyset{ids: map[keys]string{}}
	var highest, companions keys
	highestID := big.NewInt(-1)
	for _, item := range file.Spec.Keys {
		public, _ := base64.StdEncoding.DecodeString(item.Public)
		bit := pool().byPEM[name][string(public)]
		id, numeric := new(big.Int).SetString(item.ID, 10)
		if bit != 0 && item.Private == "" && name == kubernetesCA {
			companions |= bit
			continue
		}
		if bit == 0 && name == kubernetesCA && item.Distrusted == "" {
			set.bridge = bridgeIn(public)
			bit = set.bridge.to
		}
		intact := bit != 0 && numeric && item.Private == base64.StdEncoding.EncodeToString(keyOf(name, bit).privatePEM)
		if !intact || set.all.has(bit) {
			w.violate("key %s of %v is damaged or listed twice", item.ID, name)
			continue
		}
		set.all, set.ids[bit] = set.all|bit, item.ID
		if item.Distrusted != "" {
			continue
		}
		set.trusts |= bit
		if item.ID == file.Spec.PrimaryID {
			set.signs = bit
		}
		if id.Cmp(highestID) > 0 {
			highest, highestID = bit, id
		}
	}
	// Python and Node refuse a bundle with a bridge and without the CA that signed it.
	if companions != set.bridge.to || !set.trusts.has(set.bridge.from) {
		w.violate("a bundle of %v would hold a bridge without both CAs' own certificates", name)
	}
	// Without a usable primary, kOps signs with the trusted key of the highest ID.
	if set.signs == 0 {
		set.signs = highest
	}
	return set
}

// writeKeyset is what `kops create`, `promote` and `distrust keypair` come to.
func (w *world) writeKeyset(name credential, set keyset) {
	text := fmt.Sprintf("apiVersion: kops.k8s.io/v1alpha2\nkind: Keyset\nmetadata:\n  name: %v\nspec:\n  type: Keypair\n  primaryId: %q\n  keys:\n", name, set.ids[set.signs])
	for bit := range set.all.each() {
		key := keyOf(name, bit)
		text += fmt.Sprintf("  - id: %q\n    publicMaterial: %s\n    privateMaterial: %s\n", set.ids[bit],
			base64.StdEncoding.EncodeToString(key.certificatePEM), base64.StdEncoding.EncodeToString(key.privatePEM))
		if !set.trusts.has(bit) {
			text += "    distrustTimestamp: \"2000-01-01T00:00:00Z\"\n"
		}
	}
	w.put(keysetURLs[name], []byte(text))
}

func (w *world) readEncryptionConfig(config string) (set keyset) {
	var file struct {
		Resources []struct {
			Providers []struct {
				AESCBC struct {
					Keys []struct{ Name, Secret string }
				}
			}
		}
	}
	if yaml.Unmarshal([]byte(config), &file) != nil || len(file.Resources) == 0 {
		w.violate("an API server cannot read the encryption config")
		return set
	}
	for _, provider := range file.Resources[0].Providers {
		for _, key := range provider.AESCBC.Keys {
			// A stored object names its key, so a renamed key is another one.
			identity := key.Name + ":" + key.Secret
			if !slices.Contains(w.encryptionKeys, identity) {
				w.encryptionKeys, w.secretValues = append(w.encryptionKeys, identity), append(w.secretValues, key.Secret)
			}
			bit := original << slices.Index(w.encryptionKeys, identity)
			if set.signs == 0 {
				set.signs = bit
			}
			set.trusts |= bit
		}
	}
	set.all = set.trusts
	return set
}

// keepsFirstEncryptionKey reports whether some kOps secret still holds it.
func (w *world) keepsFirstEncryptionKey() bool {
	whole := base64.StdEncoding.EncodeToString([]byte(firstEncryptionConfig))
	for _, o := range w.objects {
		if strings.Contains(o.secret, firstEncryptionKey) || strings.Contains(o.secret, whole) {
			return true
		}
	}
	return false
}
