package credential

import (
	"bytes"
	"cmp"
	"context"

	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

const (
	sshKeyName = "ssh-key"
	sshKeyFlag = "ssh-public-key"
	// keyPairSetting is where a launch template names the key, which kOps imports into EC2.
	keyPairSetting = "KeyName"
)

// sshKey lets the operator log in to machines. EC2 hands it to each once, at its launch.
type sshKey struct{ supplied }

var sshKeyKind = kind{
	name: sshKeyName, optIn: true,
	file: &File{Flag: sshKeyFlag, Usage: "also replace the machines' SSH key with the public key in this `file`", Parse: kops.ParseSSHPublicKey},
	find: func(ctx context.Context, s *Scope) []string {
		keys, err := s.cluster().SSHKeys(ctx)
		named, latest := s.cluster().Spec.SSHKeyName, s.state()
		// A run that died between two writes left none. What cannot be read stops only a rotation that names it.
		underWay := latest != nil && latest.Rotates(sshKeyName) && !latest.Finished()
		return only(sshKeyName, len(keys) > 0 || err != nil || underWay || named != nil && *named != "")
	},
	absent: func(*Scope) []report.Subject {
		return []report.Subject{{Name: "the SSH key", Reason: "kOps has none for this cluster"}}
	},
	open: func(s *Scope, _ string) credential {
		k := &sshKey{}
		k.supplied = supplied{s, sshKeyName, sshKeyFlag, k.onlyKey, func(a, b []byte) bool { return k.keyPair(a) == k.keyPair(b) }}
		return k
	},
}

func (*sshKey) describe() description {
	return description{
		name: sshKeyName, reach: phases.OnMachines | phases.OnBastions, note: "the public key that machines and bastions are launched with",
		revives: "the old key, on every machine", settings: []string{keyPairSetting}, changesTemplates: true,
	}
}

func (k *sshKey) keyPair(key []byte) string { return kops.KeyPairName(k.cluster().Name, key) }

func (k *sshKey) onlyKey(ctx context.Context) ([]byte, error) {
	keys, err := k.cluster().SSHKeys(ctx)
	if len(keys) > 1 {
		return nil, fault.Refused.Errorf("the state store has %d SSH keys, and kOps updates no cluster with more than one", len(keys)).
			WithHint("run `kops delete sshpublickey`, and `kops create sshpublickey` with the key in use")
	}
	return bytes.Join(keys, nil), err
}

func (k *sshKey) check(ctx context.Context) []finding.Finding {
	if name := k.cluster().Spec.SSHKeyName; name != nil {
		return finding.Blocker("ssh-key-named", "change that field and roll it out with kOps, and leave out --"+sshKeyFlag,
			"the spec sets sshKeyName to %q, so machines do not get the key in the state store", *name).Alone()
	}
	return k.checkValue(ctx)
}

func (k *sshKey) outages() []string {
	bastions := k.Store.GroupNames(func(group kops.InstanceGroup) bool { return group.Role == kops.Bastion })
	return only("Sessions and tunnels through a bastion end when it is replaced, and its host key changes.", len(bastions) > 0)
}

func (k *sshKey) write(ctx context.Context, _ phases.Trust) error {
	if _, incoming, archived := k.archived(); archived {
		return k.cluster().SetSSHKey(ctx, incoming)
	}
	return nil
}

func (k *sshKey) mismatch(next Boot, at phases.Trust) string {
	if k.stale(next, at) != "" {
		return "names another SSH key"
	}
	return ""
}

func (k *sshKey) stale(boot Boot, _ phases.Trust) string {
	held := cmp.Or(boot.KeyPair, boot.Template[keyPairSetting])
	_, incoming, archived := k.archived()
	switch {
	case held == "" && boot.Template == nil: // Karpenter launches its nodes with no key
		return ""
	case !archived && k.direction().Back:
		return ""
	case !archived || held != k.keyPair(incoming):
		return "lacks the incoming SSH key"
	}
	return ""
}

func (k *sshKey) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	return k.proveAtRest(ctx, w, k)
}
