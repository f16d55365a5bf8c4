package kops_test

import (
	"bytes"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"rotator/internal/kops"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// The kOps module carries the input and the output of its own integration tests.
func TestEveryAWSGoldenClusterParses(t *testing.T) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kops").Output()
	check(t, err)
	completed, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "tests/integration/update_cluster/*/data/aws_s3_object_cluster-completed.spec_content"))
	check(t, err)

	clusters, groups, forms := 0, 0, map[string]int{}
	for _, path := range completed {
		spec, err := kops.ParseSpec(read(t, path))
		check(t, err)
		if spec.CloudProvider != "aws" {
			continue
		}
		if clusters++; spec.Region() == "" || spec.ConfigBase == "" {
			t.Errorf("%s: no region or configBase", path)
		}
		data := filepath.Dir(path)
		for _, document := range regexp.MustCompile(`(?m)^---\s*$`).Split(string(read(t, filepath.Join(data, "../in-v1alpha2.yaml"))), -1) {
			switch {
			case strings.Contains(document, "\nkind: Cluster"):
				_, err := kops.ParseSpec([]byte(document))
				check(t, err)
			case strings.Contains(document, "\nkind: InstanceGroup"):
				group, err := kops.ParseInstanceGroup([]byte(document), spec.RollingUpdate)
				check(t, err)
				if groups++; group.Role.IsMaster() || group.Role == kops.Node {
					forms[checkBoot(t, data, group)]++
				}
			}
		}
	}
	t.Logf("%d clusters, %d groups, user data %v", clusters, groups, forms)
	if clusters < 50 || forms["plain"] == 0 || forms["compressed in a multipart"] == 0 || forms["plain in a multipart"] == 0 {
		t.Error("too few golden clusters, or a form of user data was not met")
	}
}

// checkBoot ties a group's user data to its nodeup config, and returns the user data's form.
func checkBoot(t *testing.T, data string, group kops.InstanceGroup) string {
	t.Helper()
	config, err := kops.ParseNodeupConfig(read(t, filepath.Join(data, "aws_s3_object_nodeupconfig-"+group.Name+"_content")))
	check(t, err)
	pattern := "aws_launch_template_" + group.Name + ".*_user_data"
	if group.Karpenter {
		pattern = "aws_s3_object_nodeupscript-" + group.Name + "_content"
	}
	paths, _ := filepath.Glob(filepath.Join(data, pattern))
	if len(paths) != 1 {
		t.Fatalf("%s has %d files of user data for %s", data, len(paths), group.Name)
	}
	userData := read(t, paths[0])
	if decoded, err := base64.StdEncoding.DecodeString(string(userData)); err == nil {
		userData = decoded
	}
	boot, err := kops.ParseUserData(userData)
	check(t, err)

	rootCAs := config.Bundles["kubernetes-ca"] + string(boot.RootCAs)
	if boot.InstanceGroup != group.Name || boot.ConfigHash != config.Hash || !strings.Contains(rootCAs, "BEGIN CERTIFICATE") || config.Signers["kubernetes-ca"] == "" {
		t.Errorf("%s: group %q, or another hash, or no CA or signer", paths[0], boot.InstanceGroup)
	}
	if group.Role.IsMaster() != strings.Contains(config.Bundles["service-account"], "PUBLIC KEY") {
		t.Errorf("%s: a %s, and its service-account keys disagree", paths[0], group.Role)
	}
	if config.KubernetesVersion == "" || group.Role.IsMaster() != (len(config.APIServer.Issuers()) > 0) || group.Role == kops.ControlPlane && len(config.Manifests) == 0 {
		t.Errorf("%s: its version, issuer or etcd manifests were not read", paths[0])
	}
	if boot.Settings["the release of nodeup, which is kOps' own"] == "" || boot.Settings["InstanceGroupRole in the user data"] == "" {
		t.Errorf("%s: its settings are %v", paths[0], boot.Settings)
	}
	form := "plain"
	if bytes.Contains(userData, []byte("gzip -d")) {
		form = "compressed"
	}
	if bytes.HasPrefix(userData, []byte("Content-Type: multipart")) {
		form += " in a multipart"
	}
	return form
}
