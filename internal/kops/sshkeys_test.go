package kops_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
	kopsapi "k8s.io/kops/pkg/apis/kops"
	kopspki "k8s.io/kops/pkg/pki"
	"k8s.io/kops/upup/pkg/fi"
	"k8s.io/kops/util/pkg/vfs"

	"rotator/internal/kops"
	"rotator/internal/store"
)

// files is a state store on disk, which kOps' own code can use too.
type files struct{}

func (files) Get(_ context.Context, path string) (store.Object, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = store.ErrNotFound
	}
	return store.Object{Data: data}, err
}

func (files) List(_ context.Context, folder string) ([]string, error) {
	return filepath.Glob(folder + "/*")
}

func (files) Put(_ context.Context, path string, data []byte, _ string) (string, error) {
	return "", errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
}

func (files) Delete(_ context.Context, path string) error { return os.Remove(path) }

func TestSSHKeysAreStoredAndNamedAsByKops(t *testing.T) {
	newKey := func() []byte {
		public, _, err := ed25519.GenerateKey(nil)
		check(t, err)
		key, err := ssh.NewPublicKey(public)
		check(t, err)
		return ssh.MarshalAuthorizedKey(key)
	}
	folder, spec := t.TempDir(), &kopsapi.Cluster{}
	spec.Name = "c.example"
	_, err := files{}.Put(t.Context(), folder+"/c.example/config", []byte("{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster}"), store.Absent)
	check(t, err)
	cluster, err := kops.Open(t.Context(), files{}, folder, spec.Name)
	check(t, err)
	theirs := fi.NewVFSSSHCredentialStore(spec, vfs.NewFSPath(folder+"/c.example/pki"))
	expect := func(want ...[]byte) {
		t.Helper()
		if keys, err := cluster.SSHKeys(t.Context()); err != nil || !slices.EqualFunc(keys, want, slices.Equal) {
			t.Fatalf("the store has %q, want %q: %v", keys, want, err)
		}
	}

	old, next := newKey(), newKey()
	check(t, theirs.AddSSHPublicKey(t.Context(), old))
	expect(old)
	check(t, cluster.SetSSHKey(t.Context(), next))
	check(t, theirs.AddSSHPublicKey(t.Context(), next)) // under another name it would now be there twice
	expect(next)

	fingerprint, err := kopspki.ComputeOpenSSHKeyFingerprint(string(next))
	if got := kops.KeyPairName(spec.Name, next); err != nil || got != "kubernetes.c.example-"+fingerprint {
		t.Errorf("the key pair is %s, with the fingerprint %s: %v", got, fingerprint, err)
	}
}
