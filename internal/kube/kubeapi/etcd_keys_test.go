//go:build linux

package kubeapi

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	peerLeaf   = "master-vol-1/pki/token/peers/me"
	serverLeaf = "disks/master-vol-2/pki/token/clients/server"
)

var (
	leafFiles  = map[string]string{peerLeaf + ".key": "a", peerLeaf + ".crt": "b", serverLeaf + ".key": "c", serverLeaf + ".crt": "d"}
	otherFiles = map[string]string{"master-vol-1/pki/token/peers/ca.crt": "e", "master-vol-1/data/token/member/snap/db": "f", "other/me.key": "g"}
)

func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = string(content)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, content := range files {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func merged(all ...map[string]string) map[string]string {
	files := map[string]string{}
	for _, more := range all {
		maps.Copy(files, more)
	}
	return files
}

func TestEtcdsKeysComeBackUnlessTheMachineShutsDown(t *testing.T) {
	renewed := map[string]string{peerLeaf + ".key": "new key", peerLeaf + ".crt": "new certificate"}
	for name, test := range map[string]struct {
		meanwhile func(shell int, volumes string)
		want      map[string]string
	}{
		"the machine stays":         {func(int, string) {}, merged(otherFiles, leafFiles)},
		"the pod is deleted":        {func(shell int, _ string) { _ = syscall.Kill(shell, syscall.SIGTERM) }, merged(otherFiles, leafFiles)},
		"etcd-manager makes others": {func(_ int, volumes string) { writeFiles(t, volumes, renewed) }, merged(otherFiles, leafFiles, renewed)},
		"the machine shuts down":    {func(shell int, _ string) { _ = syscall.Kill(-shell, syscall.SIGTERM) }, otherFiles},
		"the container is killed":   {func(shell int, _ string) { _ = syscall.Kill(-shell, syscall.SIGKILL) }, otherFiles},
	} {
		// This sleep says when it has begun, and lasts until its input ends.
		volumes, kept, bin := t.TempDir(), t.TempDir(), t.TempDir()
		if err := os.WriteFile(filepath.Join(bin, "sleep"), []byte("#!/bin/sh\necho\nexec cat\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		writeFiles(t, volumes, merged(otherFiles, leafFiles))
		cmd := exec.CommandContext(t.Context(), "sh", "-c", takeKeysScript, "take", volumes, kept, "120")
		cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = []string{"PATH=" + bin + ":/usr/bin:/bin"}, &syscall.SysProcAttr{Setpgid: true}, time.Second
		timePasses, _ := cmd.StdinPipe()
		asleep, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = asleep.Read(make([]byte, 1))
		if _, ready := filesIn(t, kept)["taken"]; !ready || !maps.Equal(filesIn(t, volumes), otherFiles) {
			t.Errorf("%s: while it waits, the volumes hold %v", name, filesIn(t, volumes))
		}
		test.meanwhile(cmd.Process.Pid, volumes)
		timePasses.Close()
		if _ = cmd.Wait(); !maps.Equal(filesIn(t, volumes), test.want) {
			t.Errorf("%s: the volumes hold %v", name, filesIn(t, volumes))
		}
	}
}

func TestTakingNoKeyIsAFailure(t *testing.T) {
	volumes, kept := t.TempDir(), t.TempDir()
	writeFiles(t, volumes, otherFiles)
	said, err := exec.Command("sh", "-c", takeKeysScript, "take", volumes, kept, "0").CombinedOutput()
	if err == nil || !bytes.Contains(said, []byte("no volume")) || len(filesIn(t, kept)) > 0 || strings.Count(string(said), "\n") != 1 {
		t.Errorf("it said %q, %v", said, err)
	}
}
