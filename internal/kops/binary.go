package kops

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"rotator/internal/child"
	"rotator/internal/fault"
	"rotator/internal/words"
)

// Tool turns the state store into launch templates. No roles means all of them.
type Tool interface {
	Version(ctx context.Context) (string, error)
	// Pending lists the resources that an update would change. It leaves out what only --prune deletes.
	Pending(ctx context.Context, roles ...Role) ([]string, error)
	// Update runs to its end even if ctx ends first, unless it hangs.
	Update(ctx context.Context, roles ...Role) error
}

// Binary is the operator's own kops. A linked copy would upgrade their cluster.
type Binary struct {
	Path       string
	Cluster    string
	StateStore string
	Timeout    time.Duration // for each run of it; 0 means none
}

// The most that is read of what kops prints.
const (
	longestVersion = 4 << 10
	longestDryRun  = 16 << 20
)

// Version implements Tool.
func (b Binary) Version(ctx context.Context) (string, error) {
	output, err := b.read(ctx, longestVersion, "version", "--short")
	return strings.TrimSpace(output), err
}

// Pending implements Tool.
func (b Binary) Pending(ctx context.Context, roles ...Role) ([]string, error) {
	output, err := b.read(ctx, longestDryRun, b.updateArgs(roles)...)
	if err != nil {
		return nil, err
	}
	return parsePending(output)
}

// Update implements Tool.
func (b Binary) Update(ctx context.Context, roles ...Role) error {
	return b.run(context.WithoutCancel(ctx), io.Discard, append(b.updateArgs(roles), "--yes")...)
}

func (b Binary) updateArgs(roles []Role) []string {
	args := []string{"update", "cluster", "--name", b.Cluster, "--state", b.StateStore, "--create-kube-config=false"}
	if len(roles) > 0 {
		args = append(args, "--instance-group-roles="+strings.Join(words.Map(roles, func(role Role) string { return string(role) }), ","))
	}
	return args
}

// read returns what a command prints, and ends one that prints too much.
func (b Binary) read(ctx context.Context, limit int, args ...string) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout := &limitedOutput{room: limit, overflow: func() {
		stop(fault.Failed.Errorf("it printed more than %d KiB, the most that rotator reads", limit>>10).WithHint("run it yourself to see why"))
	}}
	if err := b.run(ctx, stdout, args...); err != nil {
		return "", err
	}
	return stdout.text.String(), context.Cause(ctx)
}

// limitedOutput drops what does not fit, so that the program is not killed by a closed pipe first.
type limitedOutput struct {
	text     strings.Builder
	room     int
	overflow func()
}

func (o *limitedOutput) Write(data []byte) (int, error) {
	if o.room -= len(data); o.room < 0 {
		o.overflow()
		return len(data), nil
	}
	return o.text.Write(data)
}

// denial matches how AWS refuses a request for want of permission, and the action if it names one.
var denial = regexp.MustCompile(`not authorized to perform:? (\w+:\w+)|api error (?:AccessDenied|UnauthorizedOperation)`)

func (b Binary) run(ctx context.Context, stdout io.Writer, args ...string) error {
	var stderr child.Ending
	command := exec.Command(b.Path, args...)
	command.Stdout, command.Stderr = stdout, &stderr
	err := child.Run(ctx, command, b.Timeout)
	if err == nil {
		return nil
	}
	lastWords := stderr.LastWords()
	failure := fmt.Errorf("`kops %s` failed: %w%s", strings.Join(args[:2], " "), err, lastWords)
	if denials := denial.FindAllStringSubmatch(lastWords, -1); denials != nil && ctx.Err() == nil {
		action := cmp.Or(denials[len(denials)-1][1], "the request that it names")
		return fault.Failed.Errorf("%w", failure).WithHint("allow kops %s (see docs/iam.md), then run the same command again", action)
	}
	return failure
}
