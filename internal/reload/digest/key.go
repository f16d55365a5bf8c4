package digest

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
)

// KeySecret holds a namespace's key. Each namespace has its own, so that the
// controller and a pipeline with rights to that namespace alone share records.
var KeySecret = consumers.Ref{Kind: consumers.Secret, Name: "rotator-digest-key"}

// Absent is the digest of a key or an object that does not exist.
const Absent = "absent"

// The lengths of a digest and of a key's ID. Records hold both, so a change needs a new record.Version.
const (
	digestBytes = 8
	idDigits    = 8
)

// Key makes digests that can be shown: without it, no value can be guessed from one.
type Key struct{ secret []byte }

// KeyOf derives the key from whatever KeySecret holds.
func KeyOf(keySecret *Object) Key {
	material := sha256.New()
	// The UID is there for a Secret that someone emptied.
	if len(keySecret.sums) == 0 {
		material.Write([]byte(keySecret.UID))
	}
	for _, sum := range keySecret.sums {
		material.Write(sum.value[:])
	}
	return Key{material.Sum(nil)}
}

// EnsureKey returns the namespace's key, which it creates if objects lacks it.
func EnsureKey(ctx context.Context, api client.Client, namespace string, objects Objects) (Key, error) {
	if existing := objects.Get(KeySecret); existing != nil {
		return KeyOf(existing), nil
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: KeySecret.Name,
			Labels: map[string]string{"app.kubernetes.io/managed-by": "rotator"},
		},
		Immutable: new(true),
		Data:      map[string][]byte{"v1": []byte(rand.Text())},
	}
	err := api.Create(ctx, secret)
	if apierrors.IsAlreadyExists(err) {
		secret = &corev1.Secret{}
		err = api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: KeySecret.Name}, secret)
	}
	if err != nil {
		return Key{}, fmt.Errorf("cannot create %s in the namespace %s: %w", KeySecret, namespace, err)
	}
	return KeyOf(Of(secret)), nil
}

// KeyFor is EnsureKey for an install that may not read the given kind. Without
// Secrets there is nowhere to keep a key, and only ConfigMaps to digest.
func KeyFor(ctx context.Context, api client.Client, namespace string, objects Objects, unread consumers.Kind) (Key, error) {
	if unread == consumers.Secret {
		return PublicKey(namespace), nil
	}
	return EnsureKey(ctx, api, namespace, objects)
}

// PublicKey is the key of an install that reads no Secrets. Anyone can derive it, so it must never digest one.
func PublicKey(namespace string) Key { return Key{[]byte(namespace)} }

// ID tells keys apart.
func (k Key) ID() string { return k.Digest("id", &Object{}, nil)[:idDigits] }

// Digest covers the object's keys for which chosen is true. The label keeps
// equal values in different places from having equal digests.
func (k Key) Digest(label string, object *Object, chosen func(key string) bool) string {
	mac := hmac.New(sha256.New, k.secret)
	fmt.Fprintf(mac, "%s\x00", label)
	for _, sum := range object.sums {
		if chosen(sum.key) {
			fmt.Fprintf(mac, "%s\x00%s", sum.key, sum.value[:])
		}
	}
	return hex.EncodeToString(mac.Sum(nil)[:digestBytes])
}
