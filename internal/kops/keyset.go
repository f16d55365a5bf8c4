package kops

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	kopspki "k8s.io/kops/pkg/pki"
	"sigs.k8s.io/yaml"

	"rotator/pkg/pki"
)

type keysetSpec struct {
	PrimaryID string       `json:"primaryId"`
	Keys      []keysetItem `json:"keys"`
}

type keysetItem struct {
	ID           string    `json:"id"`
	DistrustedAt time.Time `json:"distrustTimestamp,omitzero"`
	Public       []byte    `json:"publicMaterial,omitempty"`
	Private      []byte    `json:"privateMaterial,omitempty"`
}

// ParseKeyset reads a keyset.yaml. Its errors never quote the file.
func ParseKeyset(name string, data []byte) (pki.Keyset, error) {
	parsed, err := parseDocument[keysetSpec](data, "Keyset")
	if err != nil {
		return pki.Keyset{}, errors.New("it is not a well-formed v1alpha2 Keyset")
	}
	keyset := pki.Keyset{Name: name, PrimaryID: primaryOf(parsed.Spec)}
	for _, item := range parsed.Spec.Keys {
		key, err := item.parse()
		if err != nil {
			return pki.Keyset{}, fmt.Errorf("key %s: %w", item.ID, err)
		}
		if _, twice := keyset.Key(key.ID); twice {
			return pki.Keyset{}, fmt.Errorf("it lists key %s twice", key.ID)
		}
		keyset.Keys = append(keyset.Keys, key)
	}
	return foldCompanions(keyset), nil
}

// primaryOf follows kOps: without a valid primaryId, the highest trusted number signs.
func primaryOf(spec keysetSpec) string {
	var primary string
	highest := big.NewInt(-1)
	for _, item := range spec.Keys {
		number, numeric := new(big.Int).SetString(item.ID, 10)
		if !numeric || !item.DistrustedAt.IsZero() {
			continue
		}
		if item.ID == spec.PrimaryID {
			return item.ID
		}
		if number.Cmp(highest) > 0 {
			primary, highest = item.ID, number
		}
	}
	return primary
}

func (item keysetItem) parse() (pki.Key, error) {
	key := pki.Key{ID: item.ID, DistrustedAt: item.DistrustedAt}
	if len(item.Public) > 0 {
		certificate, err := kopspki.ParsePEMCertificate(item.Public)
		if err != nil {
			return key, errors.New("its certificate is damaged")
		}
		key.Certificate = certificate.Certificate
	}
	if len(item.Private) > 0 {
		private, err := kopspki.ParsePEMPrivateKey(item.Private)
		if err != nil {
			return key, errors.New("its private key is damaged")
		}
		key.Private = private.Key
	}
	return key, nil
}

// EncodeKeyset applies a keyset's signer, trust, bridges and new keys to the file that it
// was read from. Everything else in the file stays, unknown fields included.
func EncodeKeyset(original []byte, keyset pki.Keyset) ([]byte, error) {
	var root, spec fields
	var items []fields
	if yaml.Unmarshal(original, &root) != nil || root.get("spec", &spec) != nil || spec.get("keys", &items) != nil {
		return nil, fmt.Errorf("keyset %s is not well-formed", keyset.Name)
	}
	before, err := ParseKeyset(keyset.Name, original)
	if err != nil {
		return nil, err
	}
	for _, key := range keyset.Keys {
		i := slices.IndexFunc(items, hasID(key.ID))
		if i < 0 {
			item, err := newItem(key)
			if err != nil {
				return nil, err
			}
			i, items = len(items), append(items, item)
		}
		delete(items[i], "distrustTimestamp")
		if !key.Trusted() {
			set(items[i], "distrustTimestamp", key.DistrustedAt.UTC().Format(time.RFC3339))
		}
		if was, _ := before.Key(key.ID); !was.Bridge.Equal(key.Bridge) {
			items = placeBridge(items, key)
		}
	}
	set(spec, "primaryId", keyset.PrimaryID)
	set(spec, "keys", items)
	set(root, "spec", spec)
	return yaml.Marshal(root)
}

func hasID(id string) func(fields) bool {
	// An ID that someone left unquoted is a number.
	return func(item fields) bool { return string(item["id"]) == id || string(item["id"]) == `"`+id+`"` }
}

func newItem(key pki.Key) (fields, error) {
	private, err := (&kopspki.PrivateKey{Key: key.Private}).AsBytes()
	if err != nil {
		return nil, fmt.Errorf("encoding %v: %w", key, err)
	}
	item := fields{}
	set(item, "id", key.ID)
	set(item, "publicMaterial", pki.Bundle([]pki.Key{key}))
	set(item, "privateMaterial", private)
	return item, nil
}
