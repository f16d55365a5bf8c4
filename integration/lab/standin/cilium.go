package standin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
)

const (
	ciliumAddon    = "networking.cilium.io"
	ciliumManifest = ciliumAddon + "/k8s-1.16-v1.15.yaml"

	ciliumSecret = `apiVersion: v1
kind: Secret
metadata:
  name: cilium-ipsec-keys
  namespace: kube-system
stringData:
  %s
`
	channel = `kind: Addons
metadata:
  name: bootstrap
spec:
  addons:
  - manifest: %s
    manifestHash: %x
    name: %s
    needsRollingUpdate: all
`
)

// convergeCilium writes only the part of Cilium's add-on that is a credential. Nothing in the lab applies it.
func (u *update) convergeCilium(ctx context.Context, c cluster) error {
	if c.spec.Networking.Cilium == nil {
		return nil
	}
	password, err := u.store.Secret(ctx, "ciliumpassword")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	manifest := fmt.Appendf(nil, ciliumSecret, password)
	return errors.Join(
		u.convergeFile(ctx, c.name+"-addons-"+ciliumAddon+"-k8s-1.16", u.store, "addons/"+ciliumManifest, manifest),
		u.convergeFile(ctx, c.name+"-addons-bootstrap", u.store, "addons/bootstrap-channel.yaml", fmt.Appendf(nil, channel, ciliumManifest, sha256.Sum256(manifest), ciliumAddon)),
	)
}
