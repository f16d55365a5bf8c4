package rotation

import (
	"context"
	"fmt"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// drift is one way in which what would boot next is not what it should be.
type drift struct {
	text   string
	role   kops.Role
	pinned bool // Terraform owns it
	mayLag bool // it was read from EC2
}

// drift reads back the nodeup configs, the launch templates and the published JWKS.
func (r *Run) drift(ctx context.Context, trust phases.Trust) ([]drift, error) {
	if err := r.learnProfiles(ctx); err != nil {
		return nil, err
	}
	groups, err := r.edges.Cloud.Groups(ctx)
	if err != nil {
		return nil, err
	}
	r.launches.groups = groups
	pinned := slices.ContainsFunc(groups, func(group cloud.Group) bool { return group.Pinned })
	var off []drift
	for _, spec := range r.edges.Cluster.Groups {
		if _, applied := r.configs[spec.Name]; !applied || !r.reaches(spec.Role) {
			continue
		}
		if problem := r.configMismatch(spec, trust); problem != "" {
			off = append(off, drift{text: fmt.Sprintf("the nodeup config of %s %s", spec.Name, problem), role: spec.Role, pinned: pinned})
			continue
		}
		for _, group := range groups {
			if group.InstanceGroup != spec.Name {
				continue
			}
			problem, err := r.templateMismatch(ctx, spec, group.Template, trust)
			if err != nil {
				return nil, err
			}
			if problem != "" {
				off = append(off, drift{text: fmt.Sprintf("the launch template of %s %s", spec.Name, problem), role: spec.Role, pinned: pinned, mayLag: true})
			}
		}
	}
	if r.state.Updating && (!pinned || r.edges.Apply != nil) {
		off = append(off, drift{text: "the last update did not finish", role: kops.Node, pinned: pinned})
	}
	problem, err := r.jwksMismatch(ctx, trust)
	if problem != "" {
		off = append(off, drift{text: "the published JWKS " + problem, pinned: pinned})
	}
	return off, err
}

func (r *Run) configMismatch(spec kops.InstanceGroup, trust phases.Trust) string {
	config := r.configs[spec.Name]
	if problem := r.mismatch(r.profileOf(config), spec.Role, trust); problem != "" {
		return problem
	}
	if hash := r.encryptionHash(trust); spec.Role.IsMaster() && hash != "" && config.EncryptionHash != hash {
		return "names another encryption key"
	}
	return ""
}

func (r *Run) templateMismatch(ctx context.Context, spec kops.InstanceGroup, template cloud.Template, trust phases.Trust) (string, error) {
	boot, err := r.templateBoot(ctx, template)
	if err != nil {
		return "", err
	}
	config := r.configs[spec.Name]
	if boot.flaw != nil {
		return "cannot be read: " + boot.flaw.Error(), nil
	}
	if boot.ConfigHash != config.Hash {
		return "names another nodeup config", nil
	}
	return r.mismatch(r.withRootCAs(r.profileOf(config), boot), spec.Role, trust), nil
}

// mismatch compares a configuration with exactly what a point of trust prescribes.
func (r *Run) mismatch(held profile, role kops.Role, trust phases.Trust) string {
	if role == kops.Node {
		trust = r.trustOfNext(trust)
	}
	for _, name := range r.state.keysetNames() {
		holding, holds := held[name]
		if !holds {
			continue
		}
		signer, trusted := r.state.swap(name).at(trust)
		trusted = slices.DeleteFunc(slices.Clone(trusted), func(id string) bool { return r.key(name, id).Certificate == nil })
		if holding.Signer != signer {
			return "signs with another key of " + name
		}
		if holding.Trusted != nil && !r.sameKeys(name, holding.Trusted, trusted) {
			return "trusts other keys of " + name
		}
	}
	return ""
}

// sameKeys compares by public key, which a renewed certificate shares with its predecessor.
func (r *Run) sameKeys(keyset string, a, b []string) bool {
	publicKeys := func(ids []string) []string {
		keys := slices.Clone(ids)
		for i, id := range ids {
			if certificate := r.key(keyset, id).Certificate; certificate != nil {
				keys[i] = string(certificate.RawSubjectPublicKeyInfo)
			}
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	}
	return slices.Equal(publicKeys(a), publicKeys(b))
}

func (r *Run) jwksMismatch(ctx context.Context, trust phases.Trust) (string, error) {
	if !r.state.rotates(phases.ServiceAccount) {
		return "", nil
	}
	jwks, published, err := r.edges.Cluster.PublishedJWKS(ctx)
	if err != nil || !published {
		return "", err
	}
	listed, _ := probe.KeyIDs(jwks) // a damaged one lists nothing, and the update mends it
	s := r.state.swap(phases.ServiceAccount)
	_, trusted := s.at(trust)
	for _, key := range r.keysets[phases.ServiceAccount].Select(s.both()) {
		switch has := slices.Contains(listed, key.TokenKeyID()); {
		case !has && key.ID == s.to && key.Certificate.Subject.CommonName == phases.ServiceAccount:
			return "lacks key " + key.ID, nil
		case has && !slices.Contains(trusted, key.ID):
			return "still holds key " + key.ID, nil
		}
	}
	return "", nil
}
