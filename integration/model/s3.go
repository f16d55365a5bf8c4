package model

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"rotator/internal/kops"
	"rotator/internal/store"
)

const (
	checkpointURL = configBase + "/backups/rotator/checkpoint.json"
	historyURL    = configBase + "/backups/rotator/history/"
)

// object is never changed once stored. Beside its bytes it holds what kOps would read in them.
type object struct {
	data       []byte
	version    string
	modifiedAt time.Time

	keyset keyset  // of a keyset, or of the encryption config
	secret string  // of a secret
	config *config // of a nodeup config
}

type keyset struct {
	holding
	all keys
	ids map[keys]string
}

var keysetURLs = func() (urls [credentialCount]string) {
	for name := range encryptionKey {
		urls[name] = configBase + "/pki/private/" + name.String() + "/keyset.yaml"
	}
	urls[encryptionKey] = secretURL(kops.EncryptionSecret)
	return urls
}()

func secretURL(name string) string { return configBase + "/secrets/" + name }

func (w *world) awsTime(t time.Time) time.Time { return t.Add(w.shape.awsClock).Truncate(time.Second) }

func (w *world) put(url string, data []byte) *object {
	// As with S3's ETag, equal content has an equal version.
	o := &object{data: data, version: fmt.Sprintf("%.8x", sha256.Sum256(data)), modifiedAt: time.Now()}
	w.objects[url] = o
	if strings.HasPrefix(url, secretURL("")) {
		var secret struct{ Data []byte }
		if err := json.Unmarshal(data, &secret); err != nil {
			w.violate("%s is not a kOps secret", url)
		}
		o.secret = string(secret.Data)
		if slices.Contains(kops.StaticTokens, strings.TrimPrefix(url, secretURL(""))) {
			w.secretValues = append(w.secretValues, o.secret)
		}
	}
	switch name := credential(slices.Index(keysetURLs[:], url)); {
	case name == encryptionKey:
		o.keyset = w.readEncryptionConfig(o.secret)
	case name >= 0:
		o.keyset = w.readKeyset(name, data)
	}
	return o
}

func (w *world) putSecret(name string, value []byte) {
	w.put(secretURL(name), must(json.Marshal(struct{ Data []byte }{value})))
}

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

func (w *world) staticTokens() []string {
	tokens := make([]string, len(kops.StaticTokens))
	for i, name := range kops.StaticTokens {
		tokens[i] = w.objects[secretURL(name)].secret
	}
	return tokens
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
	var highest keys
	highestID := big.NewInt(-1)
	for _, item := range file.Spec.Keys {
		public, _ := base64.StdEncoding.DecodeString(item.Public)
		bit := pool().byPEM[name][string(public)]
		id, numeric := new(big.Int).SetString(item.ID, 10)
		if bit == 0 || !numeric || set.all.has(bit) || item.Private != base64.StdEncoding.EncodeToString(keyOf(name, bit).privatePEM) {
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

// archives reports whether some kOps secret still holds the cluster's first encryption key.
func (w *world) archives() bool {
	whole := base64.StdEncoding.EncodeToString([]byte(firstEncryptionConfig))
	for _, o := range w.objects {
		if strings.Contains(o.secret, firstEncryptionKey) || strings.Contains(o.secret, whole) {
			return true
		}
	}
	return false
}

// bucket is a process's store.Store.
type bucket struct{ *process }

func (b bucket) Get(ctx context.Context, url string) (read store.Object, err error) {
	err = b.do(ctx, call{s3, "Get", url, reads}, func(w *world) error {
		o := w.objects[url]
		if o == nil {
			return fmt.Errorf("%s: %w", url, store.ErrNotFound)
		}
		read = store.Object{Data: o.data, Version: o.version, ModifiedAt: w.awsTime(o.modifiedAt), ReadAt: w.awsTime(time.Now())}
		return nil
	})
	return unless(err, read)
}

func (b bucket) List(ctx context.Context, folder string) (urls []string, err error) {
	err = b.do(ctx, call{s3, "List", folder, reads}, func(w *world) error {
		prefix := strings.TrimSuffix(folder, "/") + "/"
		for url := range w.objects {
			if strings.HasPrefix(url, prefix) {
				urls = append(urls, url)
			}
		}
		slices.Sort(urls)
		return nil
	})
	return unless(err, urls)
}

func (b bucket) Put(ctx context.Context, url string, data []byte, version string) (next string, err error) {
	err = b.do(ctx, call{s3, "Put", url, writes}, func(w *world) error {
		earlier := w.objects[url]
		if earlier == nil && version != store.Absent || earlier != nil && version != earlier.version {
			return store.ErrConflict
		}
		written := w.put(url, slices.Clone(data))
		w.judgePut(url, earlier, written)
		next = written.version
		return nil
	})
	return unless(err, next)
}
