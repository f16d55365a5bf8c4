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
		u.convergeFile(ctx, "cluster-completed.spec", u.store, "cluster-completed.spec", completed),
		u.convergeFile(ctx, "kops-version.txt", u.store, "kops-version.txt", []byte(Version)),
		u.convergeFile(ctx, "keys.json", state.Open(u.aws.S3, c.spec.ServiceAccountIssuerDiscovery.DiscoveryStore), jwksFile, jwks),
		u.convergeCilium(ctx, c),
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
		if err := u.convergeGroup(ctx, c, g, keys); err != nil {
			return err
		}
	}
	return nil
}

func (u *update) convergeGroup(ctx context.Context, c cluster, g group, keys credentials) error {
	script, err := u.convergeBootConfig(ctx, c, g, keys)
	if err != nil {
		return err
	}
	version, err := u.convergeLaunchTemplate(ctx, c, g, script, keys.keyPair)
	if err != nil {
		return err
	}
	return u.convergeAutoScalingGroup(ctx, c, g, version)
}

// convergeBootConfig returns a group's user data. A bastion has none, and no nodeup config.
func (u *update) convergeBootConfig(ctx context.Context, c cluster, g group, keys credentials) ([]byte, error) {
	if g.spec.role() == "bastion" {
		return nil, nil
	}
	env, nodeupConfig, err := keys.bootConfig(c, g, u.store)
	if err != nil {
		return nil, err
	}
	if err := u.convergeFile(ctx, "nodeupconfig-"+g.name, u.store, env.NodeupConfigFile(), nodeupConfig); err != nil {
		return nil, err
	}
	return env.UserData()
}

func (u *update) convergeFile(ctx context.Context, task string, store state.Store, name string, want []byte) error {
	have, err := store.Read(ctx, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if bytes.Equal(have, want) {
		return nil
	}
	exists := err == nil
	u.noteChange("ManagedFile/"+task, exists)
	if !u.apply {
		return nil
	}
	return store.Write(ctx, name, want)
}

// credentials reads the keysets and secrets, and makes those that are missing.
func (u *update) credentials(ctx context.Context, c cluster) (credentials, error) {
	keys := credentials{keysets: map[string]state.Keyset{}}
	names := []string{state.KubernetesCA, state.AggregatorCA, state.EtcdClientsCA, state.ServiceAccount}
	for _, etcd := range c.spec.EtcdClusters {
		names = append(names, "etcd-manager-ca-"+etcd.Name, state.EtcdPeersCA(etcd.Name))
	}
	for _, name := range names {
		keyset, err := u.convergeKeyset(ctx, name)
		if err != nil {
			return keys, err
		}
		keys.keysets[name] = keyset
	}
	if err := u.convergeStaticTokens(ctx); err != nil {
		return keys, err
	}
	var err error
	if keys.keyPair, err = u.convergeKeyPair(ctx, c); err != nil {
		return keys, err
	}
	if c.spec.EncryptionConfig {
		keys.encryptionConfig, err = u.store.Secret(ctx, state.EncryptionSecret)
	}
	return keys, err
}

func (u *update) convergeKeyset(ctx context.Context, name string) (state.Keyset, error) {
	keyset, err := u.store.Keyset(ctx, name)
	if !errors.Is(err, fs.ErrNotExist) {
		return keyset, err
	}
	u.noteChange("Keypair/"+name, false)
	keyset, err = state.NewKeyset(name)
	if err != nil || !u.apply {
		return keyset, err
	}
	return keyset, u.store.WriteKeyset(ctx, keyset)
}

func (u *update) convergeStaticTokens(ctx context.Context) error {
	const tokenLength = 32 // as kOps makes them
	secrets, err := u.store.List(ctx, "secrets")
	if err != nil {
		return err
	}
	for _, name := range state.StaticTokens {
		if slices.Contains(secrets, name) {
			continue
		}
		u.noteChange("Secret/"+name, false)
		if !u.apply {
			continue
		}
		token := (rand.Text() + rand.Text())[:tokenLength]
		if err := u.store.WriteSecret(ctx, name, []byte(token)); err != nil {
			return err
		}
	}
	return nil
}
