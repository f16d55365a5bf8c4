package realmachine

import (
	"rotator/integration/lab/images"
	"rotator/integration/lab/sandbox"
)

// The cluster's spec names these, so that the manifests ask for what the lab has.
const (
	EtcdManagerImage = "localhost/lab/etcd-manager:1"
	// EtcdVersion is the name under which etcd-manager finds the lab's etcd, which is older than any that kOps accepts.
	EtcdVersion = "3.6.12"
)

// The image that kOps takes etcd from, and where etcd lies in it.
const (
	etcdImage = "registry.k8s.io/etcd:v" + EtcdVersion
	etcdPath  = "/usr/local/bin/etcd"
)

// images are those that kOps' manifests name. Like the originals, they have no shell.
func (s *Site) images() []images.Linked {
	image := func(name, path, program string) images.Linked {
		return images.Linked{
			Name: name, Entrypoint: []string{path},
			// Collecting garbage is much of what starting costs.
			Env:   append(s.awsEnv(), "PATH="+sandbox.SystemPath, "GOGC=300"),
			Links: map[string]string{path: "/lab/" + program, "/go-runner": "/lab/kube-log-runner"},
		}
	}
	kubernetes := func(program string) images.Linked {
		return image("registry.k8s.io/"+program+":v"+s.KubernetesVersion, "/usr/local/bin/"+program, program)
	}
	kops := func(program string) images.Linked {
		return image("registry.k8s.io/kops/"+program+":"+s.KopsVersion, "/ko-app/"+program, program)
	}

	proxy := kubernetes("kube-proxy")
	proxy.Links["/usr/lib"] = "/lib"
	for _, command := range []string{"iptables", "iptables-save", "iptables-restore"} {
		proxy.Links["/usr/sbin/"+command] = "/lab/" + iptables
	}
	etcd := image(EtcdManagerImage, "/ko-app/etcd-manager", "etcd-manager")
	for _, program := range []string{"etcd", "etcdctl"} {
		etcd.Links["/opt/etcd-v"+EtcdVersion+"/"+program] = "/lab/" + program
	}
	return []images.Linked{
		proxy, etcd, image(etcdImage, etcdPath, "etcd"), kubernetes("kube-apiserver"), kubernetes("kube-controller-manager"), kubernetes("kube-scheduler"),
		kops("kops-controller"), kops("kube-apiserver-healthcheck"),
	}
}
