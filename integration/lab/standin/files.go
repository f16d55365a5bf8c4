package standin

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"

	"rotator/integration/lab/state"
)

// converge compares every resource with what the specs and keysets ask for.
func (u *update) converge(ctx context.Context) error {
	c, err := readObject[clusterSpec](ctx, u.store, "config")
	if err != nil {
		return err
	}
	completed, err := complete(&c, u.store)
	if err != nil {
		return err
	}
	keys, err := u.credentials(ctx, c)
	if err != nil {
		return err
	}
	jwks, err := keys.jwks()
	if err != nil {
		return err
	}
	// These are written whatever the role filter.
	if err := errors.Join(
		u.file(ctx, "cluster-completed.spec", u.store, "cluster-completed.spec", completed),
		u.file(ctx, "kops-version.txt", u.store, "kops-version.txt", []byte(Version)),
		u.file(ctx, "keys.json", state.Open(u.aws.S3, c.spec.ServiceAccountIssuerDiscovery.DiscoveryStore), jwksFile, jwks),
	); err != nil {
		return err
	}

	names, err := u.store.List(ctx, "instancegroup")
	if err != nil {
		return err
	}
	for _, name := range names {
		g, err := readObject[groupSpec](ctx, u.store, "instancegroup/"+name)
		if err != nil {
			return err
		}
		if len(u.roles) > 0 && !slices.Contains(u.roles, g.spec.role()) {
			continue
		}
		if err := u.group(ctx, c, g, keys); err != nil {
			return err
		}
	}
	return nil
}

func (u *update) group(ctx context.Context, c cluster, g group, keys credentials) error {
	env, nodeupConfig, err := keys.bootConfig(c, g, u.store)
	if err != nil {
		return err
	}
	if err := u.file(ctx, "nodeupconfig-"+g.name, u.store, env.NodeupConfigFile(), nodeupConfig); err != nil {
		return err
	}
	version, err := u.launchTemplate(ctx, c, g, env)
	if err != nil {
		return err
	}
	return u.autoScalingGroup(ctx, c, g, version)
}

func (u *update) file(ctx context.Context, task string, store state.Store, name string, want []byte) error {
	have, err := store.Read(ctx, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !bytes.Equal(have, want) && u.change("ManagedFile/"+task, err == nil) {
		return store.Write(ctx, name, want)
	}
	return nil
}

// credentials reads the keysets and secrets, and makes those that are missing.
func (u *update) credentials(ctx context.Context, c cluster) (credentials, error) {
	keys := credentials{keysets: map[string]state.Keyset{}}
	names := []string{state.KubernetesCA, state.AggregatorCA, state.EtcdClientsCA, state.ServiceAccount}
	for _, etcd := range c.spec.EtcdClusters {
		names = append(names, "etcd-manager-ca-"+etcd.Name, state.EtcdPeersCA(etcd.Name))
	}
	for _, name := range names {
		keyset, err := u.store.Keyset(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			if keyset, err = state.NewKeyset(name); err == nil && u.change("Keypair/"+name, false) {
				err = u.store.WriteKeyset(ctx, keyset)
			}
		}
		if err != nil {
			return keys, err
		}
		keys.keysets[name] = keyset
	}

	secrets, err := u.store.List(ctx, "secrets")
	if err != nil {
		return keys, err
	}
	for _, name := range state.StaticTokens {
		if !slices.Contains(secrets, name) && u.change("Secret/"+name, false) {
			if err := u.store.WriteSecret(ctx, name, []byte((rand.Text() + rand.Text())[:32])); err != nil {
				return keys, err
			}
		}
	}
	if c.spec.EncryptionConfig {
		keys.encryptionConfig, err = u.store.Secret(ctx, state.EncryptionSecret)
	}
	return keys, err
}
