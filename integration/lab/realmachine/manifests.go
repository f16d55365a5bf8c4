package realmachine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// adaptManifests changes in nodeup's static pods what cannot work in a sandbox. No flag for a credential changes.
func (m *Machine) adaptManifests() error {
	files, _ := filepath.Glob(m.path("/etc/kubernetes/manifests/*"))
	for _, file := range files {
		if err := m.adaptManifest(file); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) adaptManifest(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(data, &pod); err != nil {
		return err
	}
	switch cluster, isEtcd := strings.CutPrefix(pod.Name, "etcd-manager-"); {
	case pod.Name == "kops-channels":
		// It would install add-ons whose images the lab does not have.
		return os.Remove(file)
	case pod.Name == "kube-apiserver":
		// It takes its address from the default route, and there is none.
		addArgs(&pod, pod.Name, "--advertise-address="+m.PrivateIP)
	case pod.Name == "kube-proxy":
		// The size of that table is the whole host's.
		addArgs(&pod, pod.Name, "--conntrack-max-per-core=0")
	case isEtcd:
		dropEtcdImages(&pod)
		if m.site.EtcdManager == "" {
			addArgs(&pod, "etcd-manager", m.standInArgs(cluster)...)
		}
	default:
		return nil
	}
	if data, err = yaml.Marshal(pod); err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o600)
}

func addArgs(pod *corev1.Pod, container string, args ...string) {
	for i, c := range pod.Spec.Containers {
		if c.Name == container {
			pod.Spec.Containers[i].Args = append(c.Args, args...)
		}
	}
}

// dropEtcdImages uncovers the /opt of the lab's image, which has etcd. Debian's containerd cannot mount an image as a volume.
// One init container stays, so that the pod still names the image that its etcd is from.
func dropEtcdImages(pod *corev1.Pod) {
	pod.Spec.InitContainers = []corev1.Container{{
		Name: "init-etcd-" + strings.ReplaceAll(EtcdVersion, ".", "-"), Image: etcdImage, Command: []string{etcdPath, "--version"},
	}}
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Image != nil })
	manager := &pod.Spec.Containers[0]
	manager.VolumeMounts = slices.DeleteFunc(manager.VolumeMounts, func(v corev1.VolumeMount) bool { return strings.HasPrefix(v.MountPath, "/opt") })
}

// standInArgs tell the stand-in what the real etcd-manager asks EC2.
func (m *Machine) standInArgs(cluster string) []string {
	for _, volume := range m.Volumes {
		if volume.Cluster == cluster {
			return []string{
				"--address=" + m.PrivateIP, "--data-dir=/rootfs" + volume.mountPoint(), "--etcd=/opt/etcd-v" + EtcdVersion + "/etcd",
				"--member=" + volume.Member, "--members=" + strings.Join(volume.Members, ","),
			}
		}
	}
	return nil
}
