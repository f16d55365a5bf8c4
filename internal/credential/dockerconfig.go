package credential

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

const (
	dockerConfigName = "dockerconfig" // of the kOps secret too
	dockerConfigFlag = "docker-config"
)

// dockerConfig holds the machines' logins to registries. A master reads the kOps secret as it boots,
// and kops-controller reads it for a node, so only a launch time tells which one a machine has.
type dockerConfig struct {
	supplied
	arrived bool // the store has the incoming value
	written Cutoff
}

var dockerConfigKind = kind{
	name: dockerConfigName, optIn: true,
	file: &File{Flag: dockerConfigFlag, Usage: "also replace the machines' registry logins with the config.json in this `file`", Parse: kops.ParseDockerConfig},
	find: func(_ context.Context, s *Scope) []string {
		return only(dockerConfigName, slices.Contains(s.Store.SecretNames, dockerConfigName))
	},
	open: func(s *Scope, _ string) credential {
		d := &dockerConfig{written: Cutoff{Reason: "has the outgoing registry logins"}}
		d.supplied = supplied{Scope: s, name: dockerConfigName, flag: dockerConfigFlag, same: sameJSON, stored: func(ctx context.Context) ([]byte, error) {
			secret, err := s.cluster().Secret(ctx, dockerConfigName)
			return secret.Data, err
		}}
		return d
	},
}

func sameJSON(a, b []byte) bool {
	var first, second any
	return bytes.Equal(a, b) || json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}

func (*dockerConfig) describe() description {
	return description{
		name: dockerConfigName, reach: phases.OnMachines, note: "the machines' logins to registries; revoke the outgoing ones only at the end",
		revives: "the old logins, on every machine",
	}
}

func (d *dockerConfig) check(ctx context.Context) []finding.Finding { return d.checkValue(ctx) }

func (d *dockerConfig) write(ctx context.Context, _ phases.Trust) error {
	_, incoming, archived := d.archived()
	if !archived {
		return nil
	}
	live, err := d.ensureSecret(ctx, dockerConfigName, incoming, nil)
	d.note(live, incoming)
	return err
}

func (d *dockerConfig) reread(ctx context.Context) error {
	_, incoming, archived := d.archived()
	if !archived {
		return nil
	}
	live, err := d.cluster().Secret(ctx, dockerConfigName)
	d.note(live, incoming)
	return err
}

func (d *dockerConfig) note(live store.Object, incoming []byte) {
	d.arrived = bytes.Equal(live.Data, incoming)
	// On the way back an earlier write means that it never changed. An escalation goes by the write of the plan before it.
	neverChanged := d.direction().Back && live.ModifiedAt.Before(d.state().Since)
	if d.arrived && !neverChanged && live.ModifiedAt.After(d.written.At) {
		d.written.At, d.written.SeenAt = live.ModifiedAt, time.Now()
	}
}

func (d *dockerConfig) cutoff(role kops.Role) Cutoff {
	switch {
	case role == kops.Bastion, d.kept == nil && d.direction().Back:
		return Cutoff{}
	case !d.arrived:
		return Cutoff{At: d.state().Since, Reason: d.written.Reason}
	}
	return d.written
}

func (d *dockerConfig) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	checks, err := d.proveAtRest(ctx, w, d)
	return append(checks, notTried(report.Check{Credential: dockerConfigName}, "registries", "only a registry can revoke a login; do that there")), err
}
