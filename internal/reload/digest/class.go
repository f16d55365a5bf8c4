package digest

import (
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"rotator/internal/reload/custom"
)

// OfClass stands in for what a SecretProviderClass provides: its keys are the
// provider's objects, and its values their versions in the latest mount.
// A mount that the driver has rewritten goes before any that it has only made,
// because some providers give each new pod a version of its own.
func (m Marks) OfClass(class *custom.ProviderClass, mounts []custom.Mount) *Object {
	rewritten := func(mount *custom.Mount) bool { return mount.Generation > 1 }
	var latest *custom.Mount
	for i := range mounts {
		mount := &mounts[i]
		switch {
		case latest == nil, rewritten(mount) && !rewritten(latest):
			latest = mount
		case rewritten(mount) == rewritten(latest) && Later(mount.ResourceVersion, latest.ResourceVersion):
			latest = mount
		}
	}
	if latest == nil {
		latest = &custom.Mount{}
	}
	versions := map[string][]byte{}
	for _, provided := range latest.Status.Objects {
		versions[provided.ID] = []byte(provided.Version)
	}
	object := m.digest(class, versions)
	object.ResourceVersion, object.Rotated = latest.ResourceVersion, rewritten(latest)
	return object
}

// Later reports whether one resource version is known to follow another.
func Later(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}
