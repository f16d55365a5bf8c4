package rotation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// readConfigs reads each group's nodeup config. A group that was never applied has none.
func (r *Run) readConfigs(ctx context.Context) error {
	var mu sync.Mutex
	read := maps.Clone(r.configs)
	err := wait.Each(ctx, r.edges.Cluster.Groups, func(group kops.InstanceGroup) error {
		if group.Role == kops.Bastion {
			return nil
		}
		config, err := r.edges.Cluster.NodeupConfig(ctx, group, r.configs[group.Name])
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			read[group.Name] = config
		}
		return err
	})
	r.configs = read
	return err
}

// learnProfiles remembers what each nodeup config holds. kOps overwrites them in
// place, and afterwards only their hashes remain, in the machines' user data.
func (r *Run) learnProfiles(ctx context.Context) error {
	if err := r.readConfigs(ctx); err != nil {
		return err
	}
	learned := map[string]profile{}
	for _, config := range r.configs {
		if _, known := r.state.Profiles[config.Hash]; !known {
			learned[config.Hash] = r.profileOf(config)
		}
	}
	if len(learned) == 0 {
		return nil
	}
	maps.Copy(learned, r.state.Profiles)
	if r.journal == nil {
		r.state.Profiles = learned
		return nil
	}
	return r.journal.save(ctx, func(state *checkpoint) { state.Profiles = learned })
}

func (r *Run) profileOf(config kops.NodeupConfig) profile {
	if known, found := r.state.Profiles[config.Hash]; found {
		return known
	}
	held := profile{}
	for name, signer := range config.Signers {
		if keyset, readable := r.keysets[name]; readable {
			held[name] = holding{signer, keyset.IDsIn([]byte(config.Bundles[name]))}
		}
	}
	return held
}

// withRootCAs adds the bundle that a node has in its user data.
func (r *Run) withRootCAs(held profile, boot boot) profile {
	if len(boot.RootCAs) == 0 || held == nil {
		return held
	}
	held = maps.Clone(held)
	held[phases.KubernetesCA] = holding{held[phases.KubernetesCA].Signer, r.keysets[phases.KubernetesCA].IDsIn(boot.RootCAs)}
	return held
}

// boot is what user data says. Where kOps did not write that, it is empty but for the flaw.
type boot struct {
	kops.Boot
	flaw error
}

func bootOf(userData []byte) boot {
	parsed, flaw := kops.ParseUserData(userData)
	return boot{parsed, flaw}
}

func (r *Run) templateBoot(ctx context.Context, template cloud.Template) (boot, error) {
	if known, found := r.templates[template]; found || template.ID == "" {
		return known, nil
	}
	userData, err := r.edges.Cloud.TemplateUserData(ctx, template)
	if err != nil {
		return boot{}, err
	}
	// Not remembered, because EC2 may have yet to show it.
	if userData == nil {
		return boot{flaw: fmt.Errorf("its version %d does not exist", template.Version)}, nil
	}
	r.templates[template] = bootOf(userData)
	return r.templates[template], nil
}

func (r *Run) instanceBoot(ctx context.Context, instance cloud.Instance) (boot, error) {
	if instance.Group != "" {
		if boot, err := r.templateBoot(ctx, instance.Template); err != nil || boot.ConfigHash != "" {
			return boot, err
		}
	}
	if boot, known := r.userData[instance.ID]; known {
		return boot, nil
	}
	userData, err := r.edges.Cloud.InstanceUserData(ctx, instance.ID)
	if err != nil {
		return boot{}, err
	}
	r.userData[instance.ID] = bootOf(userData)
	return r.userData[instance.ID], nil
}
