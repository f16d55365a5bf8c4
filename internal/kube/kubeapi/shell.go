package kubeapi

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// borrowShell has a pod's one container run a script as root with the machine's own shell, so that any image will do.
// The script may write to one folder of the machine.
func borrowShell(spec *corev1.PodSpec, writable, script string, arguments ...string) {
	container := &spec.Containers[0]
	// The kubelet would take $$ and $(NAME) for its own.
	container.Command = append([]string{"/usr/bin/sh", "-c", strings.ReplaceAll(script, "$", "$$")}, arguments...)
	container.Env = append(container.Env, corev1.EnvVar{Name: "PATH", Value: "/usr/bin"})
	for _, folder := range []string{"/usr", "/lib", "/lib64", writable} {
		name := strings.ReplaceAll(folder[1:], "/", "-")
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: folder, ReadOnly: folder != writable})
	}
	spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(0)), SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"}}
}
