// Package state reads and writes the files of a kOps state store, as far as the lab needs them.
package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"sigs.k8s.io/yaml"
)

// EncryptionSecret is the name of the secret that holds the API servers' EncryptionConfiguration.
const EncryptionSecret = "encryptionconfig"

// StaticTokens are the names of the secrets that hold kOps' static tokens, and of their users.
var StaticTokens = []string{
	"admin", "kube", "kubelet", "kube-proxy",
	"system:scheduler", "system:controller_manager", "system:logging", "system:monitoring", "system:dns",
}

// Store is a folder in S3.
type Store struct {
	client         *s3.Client
	bucket, prefix string
}

// Open names the folder at an s3:// URL.
func Open(client *s3.Client, url string) Store {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	return Store{client: client, bucket: bucket, prefix: prefix}
}

// URL is the address of a file in the store, or of the store itself for "".
func (s Store) URL(name string) string { return "s3://" + path.Join(s.bucket, s.prefix, name) }

func (s Store) key(name string) *string { return new(path.Join(s.prefix, name)) }

// CreateBucket makes the store's bucket.
func (s Store) CreateBucket(ctx context.Context) error {
	_, err := s.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &s.bucket})
	return err
}

// Read returns a file, or an error that is fs.ErrNotExist.
func (s Store) Read(ctx context.Context, name string) ([]byte, error) {
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.URL(name), err)
	}
	defer out.Body.Close()
	return io.ReadAll(out.Body)
}

// Write creates or replaces a file.
func (s Store) Write(ctx context.Context, name string, data []byte) error {
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: s.key(name), Body: bytes.NewReader(data)})
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.URL(name), err)
	}
	return nil
}

// List returns the names of the files below a folder, relative to it.
func (s Store) List(ctx context.Context, folder string) ([]string, error) {
	prefix := *s.key(folder) + "/"
	out, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", s.URL(folder), err)
	}
	var names []string
	for _, object := range out.Contents {
		names = append(names, strings.TrimPrefix(*object.Key, prefix))
	}
	return names, nil
}

// readYAML parses a file, which may also be JSON.
func readYAML[T any](ctx context.Context, s Store, name string) (T, error) {
	var value T
	data, err := s.Read(ctx, name)
	if err != nil {
		return value, err
	}
	if err := yaml.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("parsing %s: %w", s.URL(name), err)
	}
	return value, nil
}

type secret struct {
	Data []byte
}

// Secret returns the value of a kOps secret.
func (s Store) Secret(ctx context.Context, name string) ([]byte, error) {
	stored, err := readYAML[secret](ctx, s, "secrets/"+name)
	return stored.Data, err
}

// WriteSecret creates or replaces a kOps secret.
func (s Store) WriteSecret(ctx context.Context, name string, value []byte) error {
	data, err := json.Marshal(secret{Data: value})
	if err != nil {
		return err
	}
	return s.Write(ctx, "secrets/"+name, data)
}
