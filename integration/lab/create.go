package lab

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"text/template"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/realmachine"
	"rotator/integration/lab/state"
)

//go:embed cluster.yaml.tmpl
var clusterTemplate string

// kubernetesVersion is that of the programs which `make tools` installs.
const kubernetesVersion = "1.34.3"

const encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources:
  - secrets
  providers:
  - aescbc:
      keys:
      - name: key1
        secret: %s
  - identity: {}
`

type zone struct{ Name, CIDR string }

var zones = []zone{
	{cloud.Region + "a", "172.20.0.0/18"},
	{cloud.Region + "b", "172.20.64.0/18"},
	{cloud.Region + "c", "172.20.128.0/18"},
}

type instanceGroup struct {
	Name, Role, Zone string
	Size, MaxSize    int
}

// ZoneLetter names the group's etcd members.
func (g instanceGroup) ZoneLetter() string { return strings.TrimPrefix(g.Zone, cloud.Region) }

// groups are the masters' groups, then the nodes': one to a zone, and one even if there are no nodes.
func (o Options) groups() []instanceGroup {
	var groups []instanceGroup
	for _, zone := range zones[:o.Masters] {
		groups = append(groups, instanceGroup{Name: "control-plane-" + zone.Name, Role: "Master", Zone: zone.Name, Size: 1, MaxSize: 1})
	}
	count := min(max(o.Nodes, 1), len(zones))
	for i, zone := range zones[:count] {
		size := o.Nodes / count
		if i < o.Nodes%count {
			size++
		}
		groups = append(groups, instanceGroup{Name: "nodes-" + zone.Name, Role: "Node", Zone: zone.Name, Size: size, MaxSize: 2*size + 2})
	}
	return groups
}

// clusterValues fill in the cluster's template.
type clusterValues struct {
	Options
	Name, ConfigBase, DiscoveryStore, Channel        string
	KubernetesVersion, EtcdVersion, EtcdManagerImage string
	EtcdClusters                                     []string
	Zones                                            []zone
	Groups                                           []instanceGroup
}

// manifest is the cluster's spec, then each group's, as YAML documents.
func (o Options) manifest(channel string) (string, error) {
	var text strings.Builder
	err := template.Must(template.New("cluster").Parse(clusterTemplate)).Execute(&text, clusterValues{
		Options: o, Name: ClusterName, ConfigBase: ConfigBase, DiscoveryStore: DiscoveryStore, Channel: channel,
		KubernetesVersion: kubernetesVersion, EtcdVersion: realmachine.EtcdVersion, EtcdManagerImage: realmachine.EtcdManagerImage,
		EtcdClusters: []string{"main", "events"}, Zones: zones, Groups: o.groups(),
	})
	return text.String(), err
}

// createCluster puts the specs in the state store and applies them, which launches the first instances.
func (l *lab) createCluster(ctx context.Context) error {
	for _, store := range []state.Store{l.store, state.Open(l.aws.S3, DiscoveryStore)} {
		if err := store.CreateBucket(ctx); err != nil {
			return err
		}
	}
	if err := l.writeSpecs(ctx); err != nil {
		return err
	}
	if !l.NoEncryption {
		key := make([]byte, 32)
		_, _ = rand.Read(key) // never fails
		config := fmt.Appendf(nil, encryptionConfig, base64.StdEncoding.EncodeToString(key))
		if err := l.store.WriteSecret(ctx, state.EncryptionSecret, config); err != nil {
			return err
		}
	}
	if l.Terraform {
		return l.command(ctx, "terraform", "apply")
	}
	return l.command(ctx, "kops", "update", "cluster", "--yes", "--create-kube-config=false")
}

func (l *lab) writeSpecs(ctx context.Context) error {
	manifest, err := l.manifest(l.channel())
	if err != nil {
		return err
	}
	if l.Kops != "" {
		file := l.dir.path(workDir, "cluster.yaml")
		if err := os.WriteFile(file, []byte(manifest), 0o600); err != nil {
			return err
		}
		return l.command(ctx, "kops", "create", "-f", file)
	}
	// The stand-in has no `create`.
	documents := strings.Split(manifest, "---\n")
	cluster, groups := documents[0], documents[1:]
	for i, group := range l.groups() {
		if err := l.store.Write(ctx, "instancegroup/"+group.Name, []byte(groups[i])); err != nil {
			return err
		}
	}
	return l.store.Write(ctx, "config", []byte(cluster))
}

// command runs one of the programs on the lab's PATH, as its operator would.
func (l *lab) command(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, l.dir.path(binDir, program), args...)
	cmd.Env = append(l.info.Env, "HOME="+l.dir.path(workDir))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if output, err := cmd.CombinedOutput(); err != nil {
		const shownBytes = 4000
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output[max(0, len(output)-shownBytes):])
	}
	return nil
}
