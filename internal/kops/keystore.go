package kops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"rotator/internal/store"
	"rotator/internal/words"
	"rotator/pkg/pki"
)

// StaticTokens are the names of the secrets that masters put in their token file.
var StaticTokens = []string{
	"admin", "kube", "kubelet", "kube-proxy",
	"system:controller_manager", "system:dns", "system:logging", "system:monitoring", "system:scheduler",
}

// StoredKeyset is a keyset as it was read, which is the condition for writing it.
type StoredKeyset struct {
	pki.Keyset
	object store.Object
}

// KeysetNames lists the keysets in the store, leftovers included.
func (c *Cluster) KeysetNames(ctx context.Context) ([]string, error) {
	urls, err := c.store.List(ctx, c.keysetFolder())
	var names []string
	for _, url := range urls {
		if name, isKeyset := strings.CutSuffix(strings.TrimPrefix(url, c.keysetFolder()+"/"), "/keyset.yaml"); isKeyset {
			names = append(names, name)
		}
	}
	return names, err
}

// Keyset reads a keyset.
func (c *Cluster) Keyset(ctx context.Context, name string) (StoredKeyset, error) {
	url := join(c.keysetFolder(), name, "keyset.yaml")
	object, err := c.store.Get(ctx, url)
	if errors.Is(err, store.ErrNotFound) {
		return StoredKeyset{}, unreadable(url, store.ErrNotFound)
	}
	if err != nil {
		return StoredKeyset{}, err
	}
	keyset, err := c.parsed.keyset(name, object)
	if err != nil {
		return StoredKeyset{}, unreadable(url, err)
	}
	return StoredKeyset{keyset, object}, nil
}

// WriteKeyset replaces a keyset, unless it changed since it was read.
func (c *Cluster) WriteKeyset(ctx context.Context, read StoredKeyset, edited pki.Keyset) error {
	data, err := EncodeKeyset(read.object.Data, edited)
	if err != nil {
		return err
	}
	_, err = store.Write(ctx, c.store, join(c.keysetFolder(), read.Name, "keyset.yaml"), data, read.object.Version)
	return err
}

// SecretNames lists the secrets in the store.
func (c *Cluster) SecretNames(ctx context.Context) ([]string, error) {
	urls, err := c.store.List(ctx, c.secretFolder())
	names := make([]string, len(urls))
	for i, url := range urls {
		names[i] = path.Base(url)
	}
	return names, err
}

// UnlistedSecrets finds the static tokens and the encryption config where a listing has left them out.
func (c *Cluster) UnlistedSecrets(ctx context.Context, listed []string) ([]string, error) {
	return c.unlisted(ctx, c.secretFolder(), append(slices.Clone(StaticTokens), EncryptionSecret), listed)
}

// UnlistedGroups picks the instance groups that have a spec, though the listing behind Groups left them out.
func (c *Cluster) UnlistedGroups(ctx context.Context, names []string) ([]string, error) {
	listed := words.Map(c.Groups, func(group InstanceGroup) string { return group.Name })
	return c.unlisted(ctx, join(c.folder, "instancegroup"), names, listed)
}

func (c *Cluster) unlisted(ctx context.Context, folder string, expected, listed []string) ([]string, error) {
	var found []string
	for _, name := range expected {
		if slices.Contains(listed, name) {
			continue
		}
		switch _, err := c.store.Get(ctx, join(folder, name)); {
		case err == nil:
			found = append(found, name)
		case !errors.Is(err, store.ErrNotFound):
			return found, err
		}
	}
	return found, nil
}

// Secret reads a secret. The object's Data is the secret's value.
func (c *Cluster) Secret(ctx context.Context, name string) (store.Object, error) {
	url := join(c.secretFolder(), name)
	object, err := c.store.Get(ctx, url)
	if err != nil {
		return object, err
	}
	var secret secretFile
	if json.Unmarshal(object.Data, &secret) != nil {
		return store.Object{}, unreadable(url, errors.New("it is not a kOps secret"))
	}
	object.Data = secret.Data
	return object, nil
}

// WriteSecret writes a secret that is still at this version.
func (c *Cluster) WriteSecret(ctx context.Context, name string, value []byte, version string) error {
	data, err := json.Marshal(secretFile{value})
	if err != nil {
		return fmt.Errorf("encoding secret %s: %w", name, err)
	}
	_, err = store.Write(ctx, c.store, join(c.secretFolder(), name), data, version)
	return err
}

type secretFile struct{ Data []byte }

func (c *Cluster) keyStore() string { return cmp.Or(c.Spec.KeyStore, c.URL("pki")) }

func (c *Cluster) keysetFolder() string { return join(c.keyStore(), "private") }

func (c *Cluster) secretFolder() string { return join(cmp.Or(c.Spec.SecretStore, c.URL("secrets"))) }

// keyCache spares parsing private keys again: keysets are read before every termination.
type keyCache struct {
	mu     sync.Mutex
	latest map[string]StoredKeyset
}

func (k *keyCache) keyset(name string, object store.Object) (pki.Keyset, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if known, found := k.latest[name]; found && known.object.Version == object.Version {
		return known.Keyset, nil
	}
	keyset, err := ParseKeyset(name, object.Data)
	if err != nil {
		return keyset, err
	}
	if k.latest == nil {
		k.latest = map[string]StoredKeyset{}
	}
	k.latest[name] = StoredKeyset{keyset, object}
	return keyset, nil
}
