package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"rotator/internal/child"
	"rotator/internal/fault"
	"rotator/internal/rotation"
)

// secretsPerHook keeps ROTATOR_TOKEN_SECRETS below the 128 KiB that Linux allows a variable.
const secretsPerHook = 400

// applyWith returns an apply that neither a signal nor --timeout cuts short: half an update is worse than a late stop.
func (s session) applyWith(script string) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := s.runScript(context.WithoutCancel(ctx), "apply", script, nil); err != nil {
			return fault.Failed.Errorf("--apply-command failed: %w", err).
				WithHint("%s", cmp.Or(fault.HintOf(err), "its output is above, and it cannot ask questions; mend it, then run the same command again"))
		}
		return nil
	}
}

func (s session) hookWith(script string) func(context.Context, rotation.Event) error {
	return func(ctx context.Context, event rotation.Event) error {
		for _, env := range eventEnvs(event) {
			err := s.runScript(ctx, "hook", script, env)
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				return fmt.Errorf("--hook failed on %s: %w", event.Kind, err)
			}
		}
		return nil
	}
}

// scriptEnv points kops and rotator, in a script, at this cluster.
func (s session) scriptEnv() []string {
	env := []string{"ROTATOR_CLUSTER=" + s.target.Name, "KOPS_CLUSTER_NAME=" + s.target.Name, "KOPS_STATE_STORE=" + s.target.StateStore}
	if s.target.Kubeconfig != "" {
		env = append(env, "KUBECONFIG="+s.target.Kubeconfig)
	}
	return env
}

// eventEnvs describes an event, in several parts if it names many Secrets.
func eventEnvs(event rotation.Event) [][]string {
	parts := slices.Collect(slices.Chunk(event.TokenSecrets, secretsPerHook))
	if len(parts) == 0 {
		parts = [][]string{nil}
	}
	var envs [][]string
	for _, secrets := range parts {
		envs = append(envs, []string{
			"ROTATOR_EVENT=" + string(event.Kind),
			"ROTATOR_ROTATION_ID=" + event.RotationID,
			"ROTATOR_PHASE=" + string(event.Phase),
			"ROTATOR_ROLLBACK=" + strconv.FormatBool(event.Rollback),
			"ROTATOR_TOKEN_SECRETS=" + strings.Join(secrets, " "),
		})
	}
	return envs
}

func (s session) runScript(ctx context.Context, name, script string, env []string) error {
	output, input := io.Pipe()
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		child.Relay(output, func(line string) { s.display.Info(fmt.Sprintf("%s: %s", name, line)) })
	}()
	command := child.Shell(script, append(s.scriptEnv(), env...)...)
	command.Stdout, command.Stderr = input, input
	err := child.Run(ctx, command, s.target.WaitTimeout)
	input.Close()
	<-relayed
	return err
}
