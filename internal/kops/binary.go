package kops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"rotator/internal/child"
	"rotator/internal/words"
)

// Tool turns the state store into launch templates. No roles means all of them.
type Tool interface {
	Version(ctx context.Context) (string, error)
	// Pending lists the resources that an update would change.
	Pending(ctx context.Context, roles ...Role) ([]string, error)
	// Update runs to its end even if ctx ends first.
	Update(ctx context.Context, roles ...Role) error
}

// Binary is the operator's own kops. A linked copy would upgrade their cluster.
type Binary struct {
	Path       string
	Cluster    string
	StateStore string
}

// Version implements Tool.
func (b Binary) Version(ctx context.Context) (string, error) {
	output, err := b.run(ctx, "version", "--short")
	return strings.TrimSpace(output), err
}

// Pending implements Tool.
func (b Binary) Pending(ctx context.Context, roles ...Role) ([]string, error) {
	output, err := b.run(ctx, b.updateArgs(roles)...)
	if err != nil {
		return nil, err
	}
	return parsePending(output)
}

// Update implements Tool.
func (b Binary) Update(ctx context.Context, roles ...Role) error {
	_, err := b.run(context.WithoutCancel(ctx), append(b.updateArgs(roles), "--yes")...)
	return err
}

func (b Binary) updateArgs(roles []Role) []string {
	args := []string{"update", "cluster", "--name", b.Cluster, "--state", b.StateStore, "--create-kube-config=false"}
	if len(roles) > 0 {
		args = append(args, "--instance-group-roles="+strings.Join(words.Map(roles, func(role Role) string { return string(role) }), ","))
	}
	return args
}

func (b Binary) run(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	command := exec.Command(b.Path, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := child.Run(ctx, command); err != nil {
		return "", fmt.Errorf("`kops %s` failed: %w%s", strings.Join(args[:2], " "), err, child.LastWords(stderr.String()))
	}
	return stdout.String(), nil
}

// Only names are taken from a dry run: its diffs can hold the store's own access keys.
var changedResource = regexp.MustCompile(`(?m)^  ([A-Z]\w+)(?:/| +)(\S+)`)

func parsePending(output string) ([]string, error) {
	if strings.Contains(output, "No changes need to be applied") {
		return nil, nil
	}
	var names []string
	for _, match := range changedResource.FindAllStringSubmatch(output, -1) {
		names = append(names, match[1]+"/"+match[2])
	}
	if len(names) == 0 {
		return nil, errors.New("`kops update cluster` printed neither changes nor that there are none")
	}
	return slices.Compact(names), nil
}
