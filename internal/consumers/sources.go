package consumers

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
)

// source is one place in a pod spec that names an object.
type source struct {
	kind     Kind
	name     *string // points into the spec
	key      string
	items    []corev1.KeyToPath
	optional *bool
}

func (s source) use(via Via, key string) Use {
	required := s.optional == nil || !*s.optional
	return Use{Kind: s.kind, Name: *s.name, Key: key, Via: via, NeedsObject: required, NeedsKey: required && key != ""}
}

func (s source) usedBy(use Use) bool { return use.Kind == s.kind && use.Name == *s.name }

func envSources(container *corev1.Container) iter.Seq[source] {
	return func(yield func(source) bool) {
		for i := range container.EnvFrom {
			from := &container.EnvFrom[i]
			if ref := from.SecretRef; ref != nil && !yield(source{Secret, &ref.Name, "", nil, ref.Optional}) {
				return
			}
			if ref := from.ConfigMapRef; ref != nil && !yield(source{ConfigMap, &ref.Name, "", nil, ref.Optional}) {
				return
			}
		}
		for i := range container.Env {
			from := container.Env[i].ValueFrom
			if from == nil {
				continue
			}
			if ref := from.SecretKeyRef; ref != nil && !yield(source{Secret, &ref.Name, ref.Key, nil, ref.Optional}) {
				return
			}
			if ref := from.ConfigMapKeyRef; ref != nil && !yield(source{ConfigMap, &ref.Name, ref.Key, nil, ref.Optional}) {
				return
			}
		}
	}
}

func volumeSources(volume *corev1.Volume) iter.Seq[source] {
	return func(yield func(source) bool) {
		switch {
		case volume.Secret != nil:
			yield(source{Secret, &volume.Secret.SecretName, "", volume.Secret.Items, volume.Secret.Optional})
		case volume.ConfigMap != nil:
			yield(source{ConfigMap, &volume.ConfigMap.Name, "", volume.ConfigMap.Items, volume.ConfigMap.Optional})
		case volume.Projected != nil:
			for i := range volume.Projected.Sources {
				projection := &volume.Projected.Sources[i]
				if ref := projection.Secret; ref != nil && !yield(source{Secret, &ref.Name, "", ref.Items, ref.Optional}) {
					return
				}
				if ref := projection.ConfigMap; ref != nil && !yield(source{ConfigMap, &ref.Name, "", ref.Items, ref.Optional}) {
					return
				}
			}
		}
	}
}
