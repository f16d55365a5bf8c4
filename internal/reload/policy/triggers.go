package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

// Input is a key, or an object less some keys, whose digest is recorded.
type Input struct {
	consumers.Ref
	Except []string
	// Listed is for an object that only Reloader's reload annotation names.
	// Unless the install says otherwise, its coming and going restart nothing.
	Listed bool
}

// ID names the input in a record. Ignoring another key makes another input,
// which gets a baseline of its own and so restarts nothing.
func (i Input) ID() string { return strings.Join(append([]string{i.String()}, i.Except...), "!") }

// RefOf undoes ID.
func RefOf(id string) (ref consumers.Ref) {
	text, _, _ := strings.Cut(id, "!")
	if namespace, rest, foreign := strings.Cut(text, ":"); foreign {
		ref.Namespace, text = namespace, rest
	}
	kind, text, _ := strings.Cut(text, "/")
	ref.Kind = consumers.Kind(kind)
	ref.Name, ref.Key, _ = strings.Cut(text, "/")
	return ref
}

// Digest covers this input's part of the object, which may be nil.
func (i Input) Digest(key digest.Key, object *digest.Object) string {
	if !object.Has(i.Key) {
		return digest.Absent
	}
	return key.Digest(i.ID(), object, func(name string) bool {
		if i.Key != "" {
			return name == i.Key
		}
		return !slices.Contains(i.Except, name)
	})
}

// Triggers returns the inputs whose change calls for the action. Recorded
// objects are those that the workload followed before.
func (p Policy) Triggers(uses []consumers.Use, objects digest.Objects, recorded []consumers.Ref) []Input {
	if p.Action == None {
		return nil
	}
	var triggers []Input
	add := func(input Input) {
		if !p.Install.Reads(input.Kind) {
			return
		}
		if input, wanted := p.lessIgnored(input, objects.Get(input.Object())); wanted {
			triggers = append(triggers, input)
		}
	}
	for _, ref := range slices.Concat(p.watch, p.extras) {
		add(Input{Ref: ref})
	}
	for _, use := range uses {
		ref := use.Ref()
		chosen := p.everyUse || p.reloader[use.Kind].choosesUsed(use.Name, objects.Get(ref.Object()))
		if !chosen || !use.Delivered() || p.watches(ref.Object()) {
			continue
		}
		if p.Install.WholeObject {
			ref = ref.Object()
		}
		add(Input{Ref: ref})
	}
	for _, ref := range p.listed(objects, recorded) {
		used := slices.ContainsFunc(uses, func(use consumers.Use) bool { return use.Delivered() && use.Ref().Object() == ref })
		object := objects.Get(ref)
		rotatorsOwn := ref == digest.KeySecret || object != nil && object.Copy
		if !rotatorsOwn && !used && !p.watches(ref) {
			add(Input{Ref: ref, Listed: true})
		}
	}
	return triggers
}

// Named returns the objects that annotations name. One with no name stands for
// any object of its kind.
func (p Policy) Named() []consumers.Ref {
	var refs []consumers.Ref
	for _, ref := range slices.Concat(p.watch, p.extras) {
		refs = append(refs, ref.Object())
	}
	for kind, rule := range p.reloader {
		for _, name := range rule.names {
			refs = append(refs, consumers.Ref{Kind: kind, Name: name})
		}
		if len(rule.patterns) > 0 {
			refs = append(refs, consumers.Ref{Kind: kind})
		}
	}
	return refs
}

// Patterns is a hash of what chooses the listed objects, or empty if no pattern does.
func (p Policy) Patterns() string {
	var text []byte
	for _, kind := range followable {
		if rule := p.reloader[kind]; len(rule.patterns) > 0 {
			text = fmt.Appendln(text, kind, rule.patterns, rule.names, rule.excluded, p.ignore, p.watch, p.extras, p.Action == None)
		}
	}
	if text == nil {
		return ""
	}
	return fmt.Sprintf("%.4x", sha256.Sum256(text))
}

// listed returns the objects that Reloader's reload annotations match.
func (p Policy) listed(objects digest.Objects, recorded []consumers.Ref) []consumers.Ref {
	var refs []consumers.Ref
	for _, kind := range followable {
		rule := p.reloader[kind]
		names := slices.Clone(rule.names)
		if len(rule.patterns) > 0 {
			names = append(names, objects.Names(kind)...)
			for _, ref := range recorded {
				if ref.Kind == kind && ref.Namespace == "" {
					names = append(names, ref.Name)
				}
			}
		}
		for _, name := range names {
			if consumers.ValidName(name) && rule.lists(name) {
				refs = append(refs, consumers.Ref{Kind: kind, Name: name})
			}
		}
	}
	return refs
}

func (p Policy) watches(object consumers.Ref) bool {
	return slices.ContainsFunc(p.watch, object.Overlaps) || slices.Contains(p.extras, object)
}

// lessIgnored takes the ignored keys out of an input, and reports whether any of it is left.
func (p Policy) lessIgnored(input Input, object *digest.Object) (rest Input, wanted bool) {
	if object != nil && object.Ignored || slices.Contains(p.reloader[input.Kind].excluded, input.Name) {
		return input, false
	}
	for _, ignored := range p.ignore {
		switch {
		case ignored == input.Ref || ignored == input.Object():
			return input, false
		case ignored.Overlaps(input.Ref):
			input.Except = append(input.Except, ignored.Key)
		}
	}
	slices.Sort(input.Except)
	return input, true
}
