package survey

import (
	"context"
	"fmt"

	"rotator/internal/credential"
	"rotator/internal/kops"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// verdicts gives machines that booted alike one verdict. It serves one survey.
type verdicts struct {
	*Surveyor
	at           phases.Trust
	withSettings bool
	sparesNodes  bool
	cutoffs      map[kops.Role]credential.Cutoff
	known        map[alike]string
}

type alike struct {
	role        kops.Role
	runningNode bool
	at          phases.Trust
	template    cloud.Template
	instance    string // for a machine whose template does not tell
}

func (s *Surveyor) newVerdicts(at phases.Trust) verdicts {
	cutoffs := map[kops.Role]credential.Cutoff{}
	for _, role := range []kops.Role{kops.ControlPlane, kops.APIServer, kops.Node, kops.Bastion} {
		cutoffs[role] = s.Credentials.Cutoff(role)
	}
	return verdicts{s, at, len(s.Credentials.TemplateSettings()) > 0, s.Course.Direction().SparesNodes(at), cutoffs, map[alike]string{}}
}

func (v verdicts) judge(ctx context.Context, machine *roll.Machine) error {
	launch, err := v.Credentials.LaunchOf(ctx, machine.Instance, v.withSettings)
	if err != nil {
		return fmt.Errorf("reading the user data of %s: %w", machine.ID, err)
	}
	key := alike{role: machine.Role, runningNode: machine.Role == kops.Node && machine.State != cloud.Warm, at: v.at, template: machine.Template}
	// A warm instance that still trusts the old CA would enter service only to be replaced again.
	if machine.State == cloud.Warm {
		key.at = trust.OfNextNode(v.at, v.Course.State().NodeRolls)
	}
	if _, own := v.Machines.OwnBoot(machine.ID); own {
		key.instance = machine.ID
	}
	verdict, judged := v.known[key]
	if !judged {
		// Someone's update may be newer than the last look at the configs.
		if _, known := v.Course.State().Profiles[launch.ConfigHash]; !known && key.instance == "" {
			if err := v.LearnProfiles(ctx); err != nil {
				return err
			}
		}
		boot := v.Credentials.BootOf(machine.Role, launch)
		boot.RunningNode = key.runningNode
		verdict = v.Credentials.Stale(boot, key.at)
		v.known[key] = verdict
	}
	if cutoff := v.cutoffs[machine.Role]; verdict == "" && cutoff.Excludes(machine.LaunchedAt) && (!key.runningNode || !v.sparesNodes) {
		verdict = cutoff.Reason
	}
	config, applied := v.Store.Configs[machine.InstanceGroup]
	machine.Stale = verdict
	machine.Unbootable = applied && launch.ConfigHash != "" && launch.ConfigHash != config.Hash
	return nil
}
