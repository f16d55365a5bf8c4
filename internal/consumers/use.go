// Package consumers answers which key of which Secret or ConfigMap each
// container of a pod uses, and whether that use can change while it runs.
package consumers

import (
	"fmt"
	"strings"
)

// Kind is the kind of object that a pod reads.
type Kind string

// The kinds, spelled as on the command line and in annotations.
const (
	Secret    Kind = "secret"
	ConfigMap Kind = "configmap"
	// ProviderClass is the Secrets Store CSI driver's. Only Classes finds its uses.
	ProviderClass Kind = "secretproviderclass"
)

// Plural is the kind's name in the API.
func (k Kind) Plural() string {
	if k == ProviderClass {
		return string(k) + "es"
	}
	return string(k) + "s"
}

// Via is the way in which a value reaches a container.
type Via string

// The ways. The last two reach no running program.
const (
	Env       Via = "env"
	EnvFrom   Via = "envFrom"
	Volume    Via = "volume"
	SubPath   Via = "subPath"
	ImagePull Via = "imagePull"
	Unmounted Via = "unmounted" // a volume, or an item of one, that no container reads
)

// Use is one reference from a pod to an object in the pod's own namespace.
type Use struct {
	Kind      Kind
	Name      string
	Key       string // empty for every key, those added later included
	Via       Via
	Container string // empty for ImagePull and Unmounted
	Init      bool   // the container runs to its end before the pod starts

	NeedsObject bool // a new pod cannot start without the object
	NeedsKey    bool // nor without Key
}

// Delivered reports whether a container receives the value. A use that is not
// delivered is never a reason to restart.
func (u Use) Delivered() bool { return u.Via != ImagePull && u.Via != Unmounted }

// InPlace reports whether a running container sees a new value without a restart.
func (u Use) InPlace() bool { return u.Via == Volume && !u.Init }

// Ref returns what the use reads.
func (u Use) Ref() Ref { return Ref{Kind: u.Kind, Name: u.Name, Key: u.Key} }

// Ref names an object, or one key of it.
type Ref struct {
	Kind Kind
	Name string
	Key  string

	Namespace string // empty for the workload's own
}

// ParseRef reads secret/NAME[/KEY] or configmap/NAME[/KEY].
func ParseRef(text string) (Ref, error) {
	kind, rest, _ := strings.Cut(text, "/")
	name, key, hasKey := strings.Cut(rest, "/")
	ref := Ref{Kind: Kind(kind), Name: name, Key: key}
	knownKind := ref.Kind == Secret || ref.Kind == ConfigMap
	if !knownKind || !ValidName(name) || hasKey && !ValidKey(key) {
		return Ref{}, fmt.Errorf("%q is not secret/NAME[/KEY] or configmap/NAME[/KEY]", text)
	}
	return ref, nil
}

func (r Ref) String() string {
	text := string(r.Kind) + "/" + r.Name
	if r.Key != "" {
		text += "/" + r.Key
	}
	if r.Namespace != "" {
		return r.Namespace + ":" + text
	}
	return text
}

// Object returns the reference without its key.
func (r Ref) Object() Ref { return Ref{Kind: r.Kind, Name: r.Name, Namespace: r.Namespace} }

// Overlaps reports whether the two references have a key in common.
func (r Ref) Overlaps(other Ref) bool {
	return r.Object() == other.Object() && (r.Key == "" || other.Key == "" || r.Key == other.Key)
}

// MaxNameLength is Kubernetes' limit for the name of an object or a key.
const MaxNameLength = 253

const (
	nameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-."
	keyCharacters  = nameCharacters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
)

// ValidName reports whether an object could have the name.
func ValidName(name string) bool { return madeOf(name, nameCharacters) }

// ValidKey reports whether Kubernetes allows the name as a key. Such a name is
// also safe as the name of a file.
func ValidKey(key string) bool {
	return madeOf(key, keyCharacters) && key != "." && !strings.HasPrefix(key, "..")
}

func madeOf(text, characters string) bool {
	return text != "" && len(text) <= MaxNameLength && strings.Trim(text, characters) == ""
}
