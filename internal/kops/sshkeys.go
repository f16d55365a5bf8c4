package kops

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/kops/pkg/sshcredentials"

	"rotator/internal/store"
)

// SSHKeys reads the cluster's public SSH keys. kOps refuses to update a cluster with more than one.
func (c *Cluster) SSHKeys(ctx context.Context) ([][]byte, error) {
	urls, err := c.store.List(ctx, c.sshKeyFolder())
	if err != nil {
		return nil, err
	}
	var keys [][]byte
	for _, url := range urls {
		object, err := c.store.Get(ctx, url)
		if err != nil {
			return nil, err
		}
		if _, err := sshFingerprint(object.Data); err != nil {
			return nil, unreadable(url, err)
		}
		keys = append(keys, object.Data)
	}
	return keys, nil
}

// SetSSHKey leaves this key as the only one, in the file that kOps would put it in.
func (c *Cluster) SetSSHKey(ctx context.Context, key []byte) error {
	fingerprint, err := sshFingerprint(key)
	if err != nil {
		return err
	}
	urls, err := c.store.List(ctx, c.sshKeyFolder())
	if err != nil {
		return err
	}
	kept := join(c.sshKeyFolder(), strings.ReplaceAll(fingerprint, ":", ""))
	// kOps can look at a cluster with no key, but not at one with two, so a crash here must leave none.
	for _, url := range urls {
		if url == kept {
			continue
		}
		if err := c.store.Delete(ctx, url); err != nil {
			return err
		}
	}
	if !slices.Contains(urls, kept) {
		_, err = store.Write(ctx, c.store, kept, key, store.Absent)
	}
	return err
}

// KeyPairName is the name under which kOps imports a public SSH key into EC2, or "" for what is no such key.
func KeyPairName(cluster string, key []byte) string {
	fingerprint, err := sshFingerprint(key)
	if err != nil {
		return ""
	}
	return "kubernetes." + cluster + "-" + fingerprint
}

func sshFingerprint(key []byte) (string, error) {
	fingerprint, err := sshcredentials.Fingerprint(string(key))
	if err != nil {
		return "", errors.New("it is not a public SSH key")
	}
	return fingerprint, nil
}

func (c *Cluster) sshKeyFolder() string { return join(c.keyStore(), "ssh/public/admin") }
