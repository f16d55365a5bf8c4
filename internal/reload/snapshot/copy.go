package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

// A copy is named SOURCE-rotator-KKKKDDDDDDDDDDDD. K says which keys were
// asked for and D what they held, so a name alone tells what it is good for.
const (
	infix         = "-rotator-"
	keysDigits    = 4
	contentDigits = 12
	suffixLength  = len(infix) + keysDigits + contentDigits
	maxSourceName = consumers.MaxNameLength - suffixLength
)

var suffixPattern = regexp.MustCompile(fmt.Sprintf("%s[0-9a-f]{%d}", infix, keysDigits+contentDigits))

// ErrSourceChanged means that a copy was planned from values that are gone.
var ErrSourceChanged = errors.New("it changed while it was being copied")

// SourceOf returns the object that this one is a copy of, or else the object itself.
func SourceOf(object consumers.Ref) (source consumers.Ref, isCopy bool) {
	cut := len(object.Name) - suffixLength
	if cut <= 0 || object.Namespace != "" || object.Kind == consumers.ProviderClass || !suffixPattern.MatchString(object.Name[cut:]) {
		return object, false
	}
	return consumers.Ref{Kind: object.Kind, Name: object.Name[:cut]}, true
}

// Copy is a snapshot of some keys of an object.
type Copy struct {
	Source consumers.Ref
	Name   string
	keys   []string // nil for all
}

// newCopy plans a copy for these uses. None is possible of a source that pods could not start with.
func newCopy(ref consumers.Ref, source *digest.Object, uses []consumers.Use, key digest.Key) (c Copy, possible bool) {
	uses = slices.DeleteFunc(slices.Clone(uses), func(use consumers.Use) bool {
		// An item that no container sees is copied too, or its volume could not be set up.
		needed := use.Delivered() || use.NeedsKey
		return !needed || use.Ref().Object() != ref
	})
	c = Copy{Source: ref, keys: keysOf(uses)}
	if source == nil || len(ref.Name) > maxSourceName || slices.ContainsFunc(uses, source.Lacks) {
		return c, false
	}
	c.Name = c.nameFor(source, key)
	return c, true
}

// keysOf returns nil if any use is of the whole object.
func keysOf(uses []consumers.Use) []string {
	var keys []string
	for _, use := range uses {
		if use.Key == "" {
			return nil
		}
		keys = append(keys, use.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (c Copy) namePrefix() string {
	return fmt.Sprintf("%s%s%.*x", c.Source.Name, infix, keysDigits/2, sha256.Sum256([]byte(strings.Join(c.keys, "/"))))
}

func (c Copy) nameFor(source *digest.Object, key digest.Key) string {
	return c.namePrefix() + key.Digest("copy of "+c.Source.String(), source, c.holds)[:contentDigits]
}

func (c Copy) hasSameKeysAs(name string) bool { return strings.HasPrefix(name, c.namePrefix()) }

func (c Copy) holds(key string) bool { return c.keys == nil || slices.Contains(c.keys, key) }

// Create makes the copy unless it exists. It inherits no label, annotation or
// type, so that no other controller takes it for its own.
func (c Copy) Create(ctx context.Context, api client.Client, namespace string, key digest.Key) error {
	source := digest.Empty(c.Source.Kind)
	if err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: c.Source.Name}, source); err != nil {
		return fmt.Errorf("cannot copy %s: %w", c.Source, err)
	}
	if c.nameFor(digest.Of(source), key) != c.Name {
		return fmt.Errorf("cannot copy %s: %w", c.Source, ErrSourceChanged)
	}
	metadata := metav1.ObjectMeta{Namespace: namespace, Name: c.Name, Labels: map[string]string{digest.CopyLabel: "true"}}
	var made client.Object
	switch source := source.(type) {
	case *corev1.Secret:
		made = &corev1.Secret{ObjectMeta: metadata, Immutable: new(true), Data: held(c, source.Data)}
	case *corev1.ConfigMap:
		made = &corev1.ConfigMap{ObjectMeta: metadata, Immutable: new(true), Data: held(c, source.Data), BinaryData: held(c, source.BinaryData)}
	}
	if err := client.IgnoreAlreadyExists(api.Create(ctx, made)); err != nil {
		return fmt.Errorf("cannot copy %s: %w", c.Source, err)
	}
	return nil
}

func held[Value string | []byte](c Copy, values map[string]Value) map[string]Value {
	maps.DeleteFunc(values, func(key string, _ Value) bool { return !c.holds(key) })
	return values
}
