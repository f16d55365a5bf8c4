package rotation

import (
	"context"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// NotRotated lists what no rotation replaces in this cluster.
func NotRotated(ctx context.Context, edges Edges) ([]report.Subject, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return nil, err
	}
	r.state = nil // what the latest rotation left out can still be rotated
	return r.notRotated(ctx), nil
}

func (r *Run) notRotated(ctx context.Context) []report.Subject {
	var subjects []report.Subject
	add := func(name, reason string) { subjects = append(subjects, report.Subject{Name: name, Reason: reason}) }
	for _, name := range r.shape.Credentials() {
		if r.state != nil && !r.state.renews(name) {
			add(name, "not chosen")
		}
	}
	for _, name := range r.shape.Keysets {
		if name == "discovery-ca" {
			add(name, "its key is part of the token issuer's URL")
		} else if !phases.IsKeyset(name) {
			add(name, "a keyset that kOps no longer uses, or that rotator does not know")
		}
	}
	if r.edges.Cluster.Spec.EncryptionConfig && !r.shape.HasEncryptionKey {
		add(kops.EncryptionSecret, "it writes with no key of its own; a KMS key is rotated in KMS")
	}
	secrets, _ := r.edges.Cluster.SecretNames(ctx) // the list is advice
	for _, name := range []string{"ciliumpassword", "dockerconfig"} {
		if slices.Contains(secrets, name) {
			add(name, "you supplied it; replace it with `kops create secret --force`")
		}
	}
	add("the SSH key", "you supplied it; replace it with `kops create sshpublickey`")
	add("add-on CAs", "the Secrets kube-system/<addon>-ca are not in kOps' keystore")
	add("etcd's leaf keys", "they stay on etcd's volumes; their certificates are reissued at each start")
	return subjects
}

// renews counts the machines' certificates too when every machine is replaced for the CA.
func (c *checkpoint) renews(name string) bool {
	return c.rotates(name) || name == phases.LeafCerts && c.rotates(phases.KubernetesCA)
}
