package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rotator/internal/child"
	"rotator/internal/exit"
	"rotator/internal/progress"
	"rotator/internal/rotation"
)

// secretsPerHook keeps ROTATOR_TOKEN_SECRETS below the 128 KiB that Linux allows a variable.
const secretsPerHook = 400

// applyWith returns an apply that no signal or timeout cuts short: half an update is worse than a late stop.
func (s session) applyWith(script string) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := runScript(context.WithoutCancel(ctx), s.display, "apply", script, s.scriptEnv()); err != nil {
			return exit.Failed.Errorf("--apply-command failed: %w", err).
				WithHint("its output is above, and it cannot ask questions; mend it, then run the same command again")
		}
		return nil
	}
}

func (s session) hookWith(script string) func(context.Context, rotation.Event) error {
	return func(ctx context.Context, event rotation.Event) error {
		for _, env := range eventEnvs(event) {
			err := runScript(ctx, s.display, "hook", script, append(s.scriptEnv(), env...))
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

func runScript(ctx context.Context, reporter progress.Reporter, name, script string, env []string) error {
	output, input := io.Pipe()
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		relay(output, func(line string) { reporter.Info(fmt.Sprintf("%s: %s", name, line)) })
	}()
	command := child.Shell(script, env...)
	command.Stdout, command.Stderr = input, input
	err := child.Run(ctx, command)
	input.Close()
	<-relayed
	return err
}

// relay passes on a script's lines, less whatever could be a key: a hook's job is to handle credentials.
func relay(output io.Reader, pass func(line string)) {
	insidePEM := false
	reader := bufio.NewReader(output) // a Scanner would stop at a long line, and block the script
	for {
		line, err := reader.ReadString('\n')
		line = colour.ReplaceAllString(line, "")
		line = strings.TrimSpace(tokenLike.ReplaceAllString(line, "[withheld]"))
		if !insidePEM && line != "" {
			pass(child.WithoutKeys(line))
		}
		// Of the markers on a line, the last decides.
		if begin, end := strings.LastIndex(line, "-----BEGIN "), strings.LastIndex(line, "-----END "); begin >= 0 || end >= 0 {
			insidePEM = begin > end
		}
		if err != nil {
			return
		}
	}
}

var (
	colour    = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	tokenLike = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*`)
)
