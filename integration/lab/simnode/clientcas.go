package simnode

import (
	"crypto/x509"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"rotator/integration/lab/certs"
)

// clientCAFolder is where a kOps kubelet keeps the CAs of its clients, in a file that it reloads.
const clientCAFolder = "/srv/kubernetes"

// clientCAs is what pods have added to that file. No script runs here, so a pod
// that mounts the folder is taken to make its $CA the only addition.
type clientCAs struct {
	mu    sync.Mutex
	added []byte
}

func (c *clientCAs) start(pod *corev1.Pod) {
	mounts := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.HostPath != nil && volume.HostPath.Path == clientCAFolder
	})
	for _, variable := range pod.Spec.Containers[0].Env {
		if mounts && variable.Name == "CA" {
			c.mu.Lock()
			c.added = []byte(variable.Value)
			c.mu.Unlock()
		}
	}
}

func (c *clientCAs) with(bundle []byte) *x509.CertPool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return certs.Pool(slices.Concat(bundle, c.added))
}
