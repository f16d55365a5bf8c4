package etcdstandin

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/keyutil"

	"rotator/integration/lab/certs"
)

// authority loads a keyset as nodeup has written it.
func (m manager) authority(name string) (signer certs.Pair, bundle []byte, err error) {
	bundle, bundleErr := os.ReadFile(filepath.Join(m.pkiDir, name+".crt"))
	key, keyErr := os.ReadFile(filepath.Join(m.pkiDir, name+".key"))
	if err = errors.Join(bundleErr, keyErr); err == nil {
		signer, err = certs.FromBundle(bundle, key)
	}
	if err == nil {
		err = signer.CheckRSA()
	}
	if err != nil {
		err = fmt.Errorf("loading %s: %w", name, err)
	}
	return signer, bundle, err
}

// certify writes a new certificate to leaf.crt. Like etcd-manager, it keeps the key in leaf.key if there is one.
func (m manager) certify(keyset, leaf string, subject certs.Subject) error {
	authority, bundle, err := m.authority(keyset)
	if err != nil {
		return err
	}
	pair, err := reissue(authority, leaf, subject)
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(filepath.Dir(leaf), 0o700),
		os.WriteFile(bundleBeside(leaf), bundle, 0o600),
		os.WriteFile(leaf+".crt", pair.CertPEM, 0o600),
		os.WriteFile(leaf+".key", pair.KeyPEM, 0o600),
	)
}

func reissue(authority certs.Pair, leaf string, subject certs.Subject) (certs.Pair, error) {
	keyPEM, err := os.ReadFile(leaf + ".key")
	if errors.Is(err, fs.ErrNotExist) {
		return authority.Issue(subject)
	}
	if err != nil {
		return certs.Pair{}, err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return certs.Pair{}, err
	}
	return authority.Certify(subject, key.(crypto.Signer))
}

func bundleBeside(leaf string) string { return filepath.Join(filepath.Dir(leaf), "ca.crt") }
