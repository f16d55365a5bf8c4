// Package ipsec reads and makes Cilium's pre-shared key, and judges whether its agents can take a new one. It does no I/O.
package ipsec

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// Field is the key's name in Cilium's Secret, and in the YAML that kOps keeps.
const Field = "keys"

// lastID is followed by 1.
const lastID = 15

// Key is one line: "ID aead-algorithm key ICV-length" or "ID auth-algorithm key cipher key".
type Key struct {
	ID int
	// perTunnel is the + after the ID, with which agents derive a key for each pair of nodes.
	perTunnel bool
	fields    []string
}

// Format prints the ID alone, so that no message can hold the key.
func (k Key) Format(state fmt.State, _ rune) { fmt.Fprint(state, "key ", k.ID) }

// Parse reads the value in Cilium's Secret. Its errors quote nothing.
func Parse(text []byte) (Key, error) {
	line := strings.TrimSpace(string(text))
	fields := strings.Fields(line)
	if strings.Contains(line, "\n") {
		return Key{}, errors.New("it has several lines, and rotator replaces a single key")
	}
	if len(fields) != 4 && len(fields) != 5 {
		return Key{}, errors.New("it is neither `ID ALGORITHM KEY LENGTH` nor `ID ALGORITHM KEY CIPHER KEY`")
	}
	number, perTunnel := strings.CutSuffix(fields[0], "+")
	id, err := strconv.Atoi(number)
	if err != nil || id < 1 || id > lastID {
		return Key{}, fmt.Errorf("it does not begin with a key ID from 1 to %d", lastID)
	}
	key := Key{id, perTunnel, fields[1:]}
	for _, i := range key.secretFields() {
		if secret, err := hex.DecodeString(strings.TrimPrefix(key.fields[i], "0x")); err != nil || len(secret) == 0 {
			return Key{}, errors.New("its key is not hexadecimal")
		}
	}
	return key, nil
}

// ParseStored reads the kOps secret, which is YAML that kOps pastes into Cilium's Secret.
func ParseStored(text []byte) (Key, error) {
	var fields map[string]string
	if yaml.Unmarshal(text, &fields) != nil || len(fields) != 1 || fields[Field] == "" {
		return Key{}, fmt.Errorf("it is not YAML with the one field %q", Field)
	}
	return Parse([]byte(fields[Field]))
}

func (k Key) secretFields() []int {
	if len(k.fields) == 3 {
		return []int{1}
	}
	return []int{1, 3}
}

// Line is the value for Cilium's Secret.
func (k Key) Line() []byte {
	id := strconv.Itoa(k.ID)
	if k.perTunnel {
		id += "+"
	}
	return []byte(id + " " + strings.Join(k.fields, " "))
}

// Stored is the value for the kOps secret.
func (k Key) Stored() []byte { return fmt.Appendf(nil, "%s: %s\n", Field, k.Line()) }

// Next is a fresh key with the next ID. It keeps the algorithms and lengths, which running agents refuse to change.
func (k Key) Next() Key {
	next := k.After(k)
	next.fields = slices.Clone(k.fields)
	for _, i := range k.secretFields() {
		secret := make([]byte, len(strings.TrimPrefix(k.fields[i], "0x"))/2)
		rand.Read(secret)
		next.fields[i] = hex.EncodeToString(secret)
	}
	return next
}

// After is the same key under the ID that follows another's.
func (k Key) After(other Key) Key {
	k.ID = other.ID%lastID + 1
	return k
}

// SameSecret reports whether two keys differ at most in their IDs.
func (k Key) SameSecret(other Key) bool { return slices.Equal(k.fields, other.fields) }

// Equal reports whether two keys are one line.
func (k Key) Equal(other Key) bool { return string(k.Line()) == string(other.Line()) }

// In reports whether a manifest has the key, on however many lines YAML has folded it.
func (k Key) In(manifest []byte) bool {
	words := strings.Fields(strings.NewReplacer(`"`, " ", "'", " ").Replace(string(manifest)))
	return strings.Contains(strings.Join(words, " ")+" ", " "+string(k.Line())+" ")
}
