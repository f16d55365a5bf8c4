package consumers

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Uses lists every reference that the spec makes to a Secret or a ConfigMap.
func Uses(spec *corev1.PodSpec) []Use {
	var uses []Use
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		uses = appendContainer(uses, spec, container, !keepsRunning(container))
	}
	for i := range spec.Containers {
		uses = appendContainer(uses, spec, &spec.Containers[i], false)
	}
	for i := range spec.Volumes {
		for source := range volumeSources(&spec.Volumes[i]) {
			if len(source.items) > 0 && isMounted(spec, spec.Volumes[i].Name) {
				uses = appendHiddenItems(uses, source)
			} else if !slices.ContainsFunc(uses, source.usedBy) {
				uses = append(uses, Use{Kind: source.kind, Name: *source.name, Via: Unmounted})
			}
		}
	}
	for _, secret := range spec.ImagePullSecrets {
		uses = append(uses, Use{Kind: Secret, Name: secret.Name, Via: ImagePull})
	}
	return uses
}

// Classes lists the SecretProviderClasses that the spec's containers mount.
func Classes(spec *corev1.PodSpec) []Use {
	var uses []Use
	for _, volume := range spec.Volumes {
		if volume.CSI == nil || volume.CSI.VolumeAttributes["secretProviderClass"] == "" {
			continue
		}
		for i, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			for _, mount := range container.VolumeMounts {
				if mount.Name != volume.Name {
					continue
				}
				use := Use{Kind: ProviderClass, Name: volume.CSI.VolumeAttributes["secretProviderClass"], Via: Volume, Container: container.Name}
				use.Init = i < len(spec.InitContainers) && !keepsRunning(&container)
				if mount.SubPath != "" || mount.SubPathExpr != "" {
					use.Via = SubPath
				}
				uses = append(uses, use)
			}
		}
	}
	return uses
}

func keepsRunning(init *corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Rename points each reference, other than an image pull secret, at the name
// that rename returns for its object.
func Rename(spec *corev1.PodSpec, rename func(object Ref) string) {
	apply := func(s source) { *s.name = rename(Ref{Kind: s.kind, Name: *s.name}) }
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for source := range envSources(&containers[i]) {
				apply(source)
			}
		}
	}
	for i := range spec.Volumes {
		for source := range volumeSources(&spec.Volumes[i]) {
			apply(source)
		}
	}
}

func appendContainer(uses []Use, spec *corev1.PodSpec, container *corev1.Container, init bool) []Use {
	first := len(uses)
	for source := range envSources(container) {
		via := Env
		if source.key == "" {
			via = EnvFrom
		}
		uses = append(uses, source.use(via, source.key))
	}
	for i := range container.VolumeMounts {
		mount := &container.VolumeMounts[i]
		for j := range spec.Volumes {
			if spec.Volumes[j].Name != mount.Name {
				continue
			}
			for source := range volumeSources(&spec.Volumes[j]) {
				uses = appendMount(uses, source, mount)
			}
		}
	}
	for i := first; i < len(uses); i++ {
		uses[i].Container, uses[i].Init = container.Name, init
	}
	return uses
}

func appendMount(uses []Use, source source, mount *corev1.VolumeMount) []Use {
	via, within := Volume, ""
	if mount.SubPath != "" || mount.SubPathExpr != "" {
		via, within = SubPath, mountedPath(mount)
	}
	if len(source.items) == 0 {
		use := source.use(via, within)
		// The kubelet mounts an empty directory for a subPath that is missing.
		use.NeedsKey = false
		return append(uses, use)
	}
	for _, item := range source.items {
		file := path.Clean(item.Path)
		if within == "" || file == within || strings.HasPrefix(file, within+"/") {
			uses = append(uses, source.use(via, item.Key))
		}
	}
	return uses
}

// appendHiddenItems adds the items that lie outside every subPath mount. No
// container sees them, yet the kubelet cannot set the volume up without them.
func appendHiddenItems(uses []Use, source source) []Use {
	for _, item := range source.items {
		hidden := source.use(Unmounted, item.Key)
		if !slices.ContainsFunc(uses, func(use Use) bool { return use.Ref() == hidden.Ref() && use.NeedsKey == hidden.NeedsKey }) {
			uses = append(uses, hidden)
		}
	}
	return uses
}

func isMounted(spec *corev1.PodSpec, volume string) bool {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if slices.ContainsFunc(containers[i].VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume }) {
				return true
			}
		}
	}
	return false
}

// mountedPath returns the part of the volume that a subPath mount shows. It is
// empty when that is all of it, or is known only once the pod runs.
func mountedPath(mount *corev1.VolumeMount) string {
	within := path.Clean(cmp.Or(mount.SubPath, mount.SubPathExpr))
	if within == "." || strings.HasPrefix(within, "..") || strings.Contains(mount.SubPathExpr, "$(") {
		return ""
	}
	return within
}
