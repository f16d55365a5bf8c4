package digest

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/peer"
)

// Marks say how an install reads the metadata of objects. The zero value is the usual way.
type Marks struct {
	Renamed  peer.Renames
	Selector labels.Selector // objects without these labels are ignored
}

// Of digests a Secret or a ConfigMap.
func (m Marks) Of(source client.Object) *Object {
	object := m.digest(source, consumers.Values(source))
	object.Issued = isIssued(source)
	if m.Selector != nil && !m.Selector.Matches(labels.Set(source.GetLabels())) {
		object.Ignored, object.Unselected = true, true
	}
	return object
}

func (m Marks) traits(source client.Object) Traits {
	annotations := source.GetAnnotations()
	ignore, match := m.Renamed.Of(peer.Ignore), m.Renamed.Of(peer.Match)
	var stray []string
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		isMark := name == ignore || name == match
		if value := annotations[name]; isMark && value != "true" && value != "false" || !isMark && peer.Owns(name) {
			stray = append(stray, name)
		}
	}
	return Traits{
		Ignored: annotations[ignore] == "true",
		Matches: annotations[match] == "true",
		Copy:    source.GetLabels()[CopyLabel] == "true",
		Stray:   strings.Join(stray, ", "),
	}
}
