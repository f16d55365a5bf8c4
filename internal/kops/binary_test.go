package kops_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
)

func scripted(t *testing.T, script string) kops.Binary {
	path := filepath.Join(t.TempDir(), "kops")
	check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
	return kops.Binary{Path: path, Cluster: "c", StateStore: "s3://b"}
}

func TestAnUpdateOutlastsCtrlCAndItsErrorHoldsNoKey(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := scripted(t, `sleep 0.2; echo "Error: bad key `+strings.Repeat("QUJD", 12)+`" >&2; exit 1`).Update(ctx)
	if err == nil || !strings.Contains(err.Error(), "Error: bad key [withheld]") {
		t.Errorf("got %v", err)
	}
}

func TestAKopsThatHangsOrIsDeniedIsNotTriedAgain(t *testing.T) {
	const denied = `echo 'Error: operation error EC2: ModifyLaunchTemplate, api error UnauthorizedOperation: User: x is not authorized to perform: ec2:ModifyLaunchTemplate on resource: y' >&2; exit 1`
	for script, test := range map[string]struct {
		timeout time.Duration
		hint    string
	}{
		"sleep 60":     {50 * time.Millisecond, "raise --wait-timeout"},
		"yes busy >&2": {50 * time.Millisecond, "raise --wait-timeout"},
		denied:         {time.Minute, "allow kops ec2:ModifyLaunchTemplate"},
	} {
		binary := scripted(t, script)
		binary.Timeout = test.timeout
		_, versionErr := binary.Version(t.Context())
		_, pendingErr := binary.Pending(t.Context())
		for _, err := range []error{versionErr, pendingErr, binary.Update(t.Context())} {
			if fault.KindOf(err) != fault.Failed || !strings.Contains(fault.HintOf(err), test.hint) {
				t.Errorf("%s: got %v, with the hint %q", script, err, fault.HintOf(err))
			}
		}
	}
}

func TestTooMuchOutputIsRefusedButNeverCutsAnUpdateShort(t *testing.T) {
	for _, script := range []string{"yes", "cat /dev/zero", "head -c 17000000 /dev/zero"} {
		if _, err := scripted(t, script).Pending(t.Context()); err == nil || !strings.Contains(err.Error(), "more than 16384 KiB") {
			t.Errorf("%s: got %v", script, err)
		}
	}
	check(t, scripted(t, "head -c 40000000 /dev/zero; head -c 40000000 /dev/zero >&2").Update(t.Context()))
}
