package model

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/kops"
	"rotator/internal/store"
)

const (
	checkpointURL = configBase + "/backups/rotator/checkpoint.json"
	historyURL    = configBase + "/backups/rotator/history/"
	conditionsURL = configBase + "/backups/rotator/conditions.txt"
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

func (w *world) staticTokens() []string {
	tokens := make([]string, len(kops.StaticTokens))
	for i, name := range kops.StaticTokens {
		tokens[i] = w.objects[secretURL(name)].secret
	}
	return tokens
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
		current := store.Absent
		if earlier != nil {
			current = earlier.version
		}
		if version != current {
			return store.ErrConflict
		}
		written := w.put(url, slices.Clone(data))
		if earlier != nil && earlier.config != nil { // a comment changes its hash alone
			edited, sum := *earlier.config, sha256.Sum256(data)
			edited.hash, written.config = base64.StdEncoding.EncodeToString(sum[:]), &edited
		}
		w.judgePut(url, earlier, written)
		next = written.version
		return nil
	})
	return unless(err, next)
}

func (b bucket) Delete(ctx context.Context, url string) error {
	return b.do(ctx, call{s3, "Delete", url, writes}, func(w *world) error {
		delete(w.objects, url)
		return nil
	})
}
