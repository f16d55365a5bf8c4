// Package snapshot pins pod templates to immutable copies of what they use.
package snapshot

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
)

// Pins maps objects, as in secret/NAME, to the names of their copies.
type Pins = map[string]string

// Template is a pod template, with the pins taken out of it.
type Template struct {
	Unpinned *corev1.PodTemplateSpec // names the sources
	Pins     Pins
}

// Split leaves the template as it is.
func Split(template *corev1.PodTemplateSpec) Template {
	t := Template{Unpinned: template.DeepCopy(), Pins: Pins{}}
	consumers.Rename(&t.Unpinned.Spec, func(object consumers.Ref) string {
		source, isCopy := SourceOf(object)
		if isCopy {
			t.Pins[source.String()] = object.Name
		}
		return source.Name
	})
	return t
}

// Manifest is a hash of the template as its author wrote it.
func (t Template) Manifest() string {
	authored := t.Unpinned.DeepCopy()
	delete(authored.Annotations, record.Stamp)
	// Spelled out so that a client library which adds an empty field changes nothing.
	content, _ := json.Marshal(struct {
		Labels, Annotations map[string]string `json:",omitempty"`
		Spec                corev1.PodSpec
	}{authored.Labels, authored.Annotations, authored.Spec})
	return fmt.Sprintf("%.6x", sha256.Sum256(content))
}

// With returns the template, naming these copies.
func (t Template) With(pins Pins) *corev1.PodTemplateSpec {
	pinned := t.Unpinned.DeepCopy()
	consumers.Rename(&pinned.Spec, func(object consumers.Ref) string {
		if name, isPinned := pins[object.String()]; isPinned {
			return name
		}
		return object.Name
	})
	return pinned
}

// Request is all that pinning depends on. The controller and the webhook ask the same question.
type Request struct {
	Template   Template
	Policy     policy.Policy
	Previous   Pins            // before the edit that made Template
	NewRollout bool            // that edit changed the manifest
	Renew      []consumers.Ref // objects that are due a new copy
	Owed       []consumers.Ref // objects with a change that is yet to be delivered
	Objects    digest.Objects
	Key        digest.Key
}

// Pin chooses a copy for each object that the policy lists, and returns those that may have to be made.
func Pin(r Request) (Pins, []Copy) {
	pins := Pins{}
	var copies []Copy
	uses := consumers.Uses(&r.Template.Unpinned.Spec)
	for _, use := range uses {
		object := use.Ref().Object()
		if name := r.Template.Pins[object.String()]; name != "" && !r.Policy.Install.Reads(object.Kind) {
			pins[object.String()] = name // taking it out would be a rollout that nobody asked for
		}
		if !use.Delivered() || !r.Policy.Install.Reads(object.Kind) || pins[object.String()] != "" || !r.wants(object) {
			continue
		}
		source := r.Objects.Get(object)
		wanted, possible := newCopy(object, source, uses, r.Key)
		kept := r.kept(wanted)
		goneForGood := source == nil && slices.Contains(r.Renew, object)
		switch {
		case possible && (kept == "" || r.due(object)):
			pins[object.String()], copies = wanted.Name, append(copies, wanted)
		case kept != "" && !goneForGood:
			pins[object.String()] = kept
		}
	}
	return pins, copies
}

func (r Request) wants(object consumers.Ref) bool {
	pinning := r.Policy.Snapshot
	wasPinned := r.Template.Pins[object.String()] != "" || r.Previous[object.String()] != ""
	if slices.Contains(pinning.Objects, object) || pinning.Existing && wasPinned {
		return true
	}
	if !pinning.All {
		return false
	}
	source := r.Objects.Get(object)
	return source == nil || !source.Issued
}

// kept returns the copy that the template names now, or else the one that it
// named before, provided that it exists and holds the wanted keys.
func (r Request) kept(wanted Copy) string {
	for _, pins := range []Pins{r.Template.Pins, r.Previous} {
		name := pins[wanted.Source.String()]
		if wanted.hasSameKeysAs(name) && r.Objects.Get(consumers.Ref{Kind: wanted.Source.Kind, Name: name}) != nil {
			return name
		}
	}
	return ""
}

// due reports whether the object's present values should replace a copy that would still do.
func (r Request) due(object consumers.Ref) bool {
	named := r.Template.Pins[object.String()]
	picked := named != "" && named != r.Previous[object.String()] // as by `kubectl rollout undo`
	ridesOnRollout := r.NewRollout && !picked && (r.Policy.Action == policy.None || slices.Contains(r.Owed, object))
	return slices.Contains(r.Renew, object) || ridesOnRollout
}
