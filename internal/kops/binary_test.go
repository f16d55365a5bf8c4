package kops_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rotator/internal/kops"
)

func scripted(t *testing.T, script string) kops.Binary {
	path := filepath.Join(t.TempDir(), "kops")
	check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
	return kops.Binary{Path: path, Cluster: "c", StateStore: "s3://b"}
}

func TestPendingTakesOnlyNames(t *testing.T) {
	changes, err := scripted(t, `printf 'Will modify resources:\n  LaunchTemplate/nodes\n  \tUserData\n  \t    \t+ KEY=hidden\n\nItems will be deleted only when the --prune flag is specified:\n  SecurityGroupRule    sg-1\n\nMust specify --yes to apply changes\n'`).Pending(t.Context())
	if want := []string{"LaunchTemplate/nodes", "SecurityGroupRule/sg-1"}; err != nil || !slices.Equal(changes, want) {
		t.Errorf("got %v, %v", changes, err)
	}
	if _, err := scripted(t, "echo something new").Pending(t.Context()); err == nil {
		t.Error("output that says nothing was taken for no changes")
	}
}

func TestAnUpdateOutlastsCtrlCAndItsErrorHoldsNoKey(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := scripted(t, `sleep 0.2; echo "Error: bad key `+strings.Repeat("QUJD", 12)+`" >&2; exit 1`).Update(ctx)
	if err == nil || !strings.Contains(err.Error(), "Error: bad key [withheld]") {
		t.Errorf("got %v", err)
	}
}
