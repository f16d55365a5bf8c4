package kops

import (
	"math/big"
	"slices"

	"rotator/internal/chain"
	"rotator/pkg/pki"
)

// A master sends whichever certificate its signing key's item holds, so a bridge takes that place. The key's own
// certificate then moves to a companion: an item with no private key, whose ID is one less. Bundles get both.

func companionID(id string) string {
	number, numeric := new(big.Int).SetString(id, 10)
	if !numeric {
		return ""
	}
	return number.Sub(number, big.NewInt(1)).String()
}

// foldCompanions makes one key of each such pair.
func foldCompanions(keyset pki.Keyset) pki.Keyset {
	companions := map[string]bool{}
	for i, key := range keyset.Keys {
		companion, _ := keyset.Key(companionID(key.ID))
		if key.CanSign() && companion.Certificate != nil && companion.Private == nil && chain.SameKey(key.Certificate, companion.Certificate) {
			keyset.Keys[i].Certificate, keyset.Keys[i].Bridge = companion.Certificate, key.Certificate
			companions[companion.ID] = true
		}
	}
	keyset.Keys = slices.DeleteFunc(keyset.Keys, func(key pki.Key) bool { return companions[key.ID] })
	return keyset
}

// placeBridge edits the items for a key that has a bridge now, or had one.
func placeBridge(items []fields, key pki.Key) []fields {
	items = slices.DeleteFunc(items, hasID(companionID(key.ID)))
	item := items[slices.IndexFunc(items, hasID(key.ID))]
	if key.Bridge == nil {
		set(item, "publicMaterial", chain.Encode(key.Certificate))
		return items
	}
	set(item, "publicMaterial", chain.Encode(key.Bridge))
	companion := fields{}
	set(companion, "id", companionID(key.ID))
	set(companion, "publicMaterial", chain.Encode(key.Certificate))
	return append(items, companion)
}
