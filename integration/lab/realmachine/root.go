package realmachine

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"rotator/integration/lab/images"
	"rotator/integration/lab/sandbox"
	"rotator/integration/lab/state"
)

//go:embed init.sh
var initScript string

// containerSpec is what every container starts from. It mounts the programs that the images link to.
//
//go:embed container.json
var containerSpec string

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + images.Pause + `"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "` + sandbox.CNIPlugins + `"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/container.json"
`

const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}
]}`

// kubeletOverrides are laid over nodeup's configuration. None touches a credential.
const kubeletOverrides = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# The machine has no systemd.
cgroupDriver: cgroupfs
shutdownGracePeriod: 0s
shutdownGracePeriodCriticalPods: 0s
volumePluginDir: /var/lib/volume-plugins
resolvConf: /etc/resolv.conf
# The disks, memory and swap that it sees are the whole host's, and an image cannot be pulled again.
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%", imagefs.inodesFree: "0%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
# These only save time.
syncFrequency: 10s
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 3s}
`

const overridesDir = "/etc/kubernetes/kubelet.conf.d"

// baseFiles are the little of Debian that nodeup reads, and the lab's part of the container runtime.
var baseFiles = map[string]string{
	"/etc/os-release":                "ID=debian\nVERSION_ID=\"12\"\n",
	"/etc/passwd":                    "root:x:0:0:root:/root:/bin/sh\n",
	"/etc/group":                     "root:x:0:\n",
	"/etc/hosts":                     "127.0.0.1 localhost\n",
	"/etc/nsswitch.conf":             "passwd: files\ngroup: files\nhosts: files dns\n",
	"/etc/resolv.conf":               "nameserver " + sandbox.Gateway + "\n",
	"/etc/containerd/config.toml":    containerdConfig,
	"/etc/containerd/container.json": containerSpec,
	overridesDir + "/lab.conf":       kubeletOverrides,

	"/lab/stubs/systemctl":  doNothing,
	"/lab/stubs/sysctl":     doNothing,
	"/lab/stubs/apt-get":    doNothing,
	"/lab/stubs/modprobe":   doNothing,
	"/lab/stubs/dpkg-query": doNothing + "echo 'no packages found'; exit 1\n",
	// A volume has no file system that etcd-manager could grow.
	"/lab/stubs/blkid": doNothing + "exit 2\n",
}

// Path is where the host sees a file of the machine that has this directory.
func Path(dir, path string) string { return filepath.Join(dir, "root", path) }

func (m *Machine) path(path string) string { return Path(m.Dir, path) }

func (m *Machine) write(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(m.path(path)), 0o755), os.WriteFile(m.path(path), []byte(content), 0o755))
}

// writeRoot makes the machine's disk, and the files from which init.sh learns what to mount.
func (m *Machine) writeRoot(ctx context.Context) error {
	kubeEnv, err := m.kubeEnv(ctx)
	if err != nil {
		return err
	}
	err = errors.Join(m.write("/opt/kops/conf/kube_env.yaml", string(kubeEnv)), m.write("/etc/machine-id", m.ID+"\n"))
	for path, content := range baseFiles {
		err = errors.Join(err, m.write(path, content))
	}
	for _, dir := range []string{"usr", "run", "dev", "proc", "sys", "tmp", "root", "home", "var/log", "var/lib/containerd"} {
		err = errors.Join(err, os.MkdirAll(m.path(dir), 0o755))
	}
	for link, target := range map[string]string{"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64", "var/run": "../run"} {
		err = errors.Join(err, os.Symlink(target, m.path(link)))
	}

	var programs, volumes strings.Builder
	for name, source := range m.site.programs {
		fmt.Fprintln(&programs, name, source)
	}
	for _, volume := range m.Volumes {
		fmt.Fprintln(&volumes, volume.Device, volume.mountPoint(), volume.Dir)
		err = errors.Join(err, volume.prepare())
	}
	for name, content := range map[string]string{"init.sh": initScript, "programs": programs.String(), "volumes": volumes.String()} {
		err = errors.Join(err, os.WriteFile(filepath.Join(m.Dir, name), []byte(content), 0o600))
	}
	for _, log := range []string{"nodeup.log", "kubelet.log"} {
		err = errors.Join(err, os.Symlink("root/var/log/"+log, filepath.Join(m.Dir, log)))
	}
	return err
}

// kubeEnv is the file that the user data would write. The user data itself is never run.
func (m *Machine) kubeEnv(ctx context.Context) ([]byte, error) {
	env, envErr := state.ParseUserData(m.UserData)
	file, fileErr := state.KubeEnvFile(m.UserData)
	if err := errors.Join(envErr, fileErr); err != nil {
		return nil, err
	}
	var err error
	if m.config, err = m.site.Store.Read(ctx, env.NodeupConfigFile()); err != nil {
		return nil, err
	}
	return pinStubAssets(file, m.config)
}
