package policy

import (
	"slices"
	"strings"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

// Input is a key, or an object less some keys, whose digest is recorded.
type Input struct {
	consumers.Ref
	Except []string
	// OutlastsObject keeps the last digest while the object is gone, since
	// Reloader restarts nothing when an object that it lists is deleted.
	OutlastsObject bool
}

// ID names the input in a record. Ignoring another key makes another input,
// which gets a baseline of its own and so restarts nothing.
func (i Input) ID() string { return strings.Join(append([]string{i.String()}, i.Except...), "!") }

// RefOf undoes ID.
func RefOf(id string) (consumers.Ref, error) {
	text, _, _ := strings.Cut(id, "!")
	return consumers.ParseRef(text)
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
		if input, wanted := p.lessIgnored(input, objects.Get(input.Object())); wanted {
			triggers = append(triggers, input)
		}
	}
	for _, ref := range p.watch {
		add(Input{Ref: ref})
	}
	for _, use := range uses {
		ref := use.Ref()
		chosen := p.everyUse || p.reloader[use.Kind].choosesUsed(use.Name, objects.Get(ref.Object()))
		if !chosen || !use.Delivered() || p.watches(ref.Object()) {
			continue
		}
		if p.wholeObject {
			ref = ref.Object()
		}
		add(Input{Ref: ref})
	}
	for _, ref := range p.listed(objects, recorded) {
		used := slices.ContainsFunc(uses, func(use consumers.Use) bool { return use.Delivered() && use.Ref().Object() == ref })
		object := objects.Get(ref)
		rotatorsOwn := ref == digest.KeySecret || object != nil && object.Copy
		if !rotatorsOwn && !used && !p.watches(ref) {
			add(Input{Ref: ref, OutlastsObject: true})
		}
	}
	return triggers
}

// Named returns the objects that annotations name. One with no name stands for
// any object of its kind.
func (p Policy) Named() []consumers.Ref {
	var refs []consumers.Ref
	for _, ref := range p.watch {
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

// listed returns the objects that Reloader's reload annotations match.
func (p Policy) listed(objects digest.Objects, recorded []consumers.Ref) []consumers.Ref {
	var refs []consumers.Ref
	for _, kind := range Kinds {
		rule := p.reloader[kind]
		names := slices.Clone(rule.names)
		if len(rule.patterns) > 0 {
			names = append(names, objects.Names(kind)...)
			for _, ref := range recorded {
				if ref.Kind == kind {
					names = append(names, ref.Name)
				}
			}
		}
		for _, name := range names {
			if ref, err := consumers.ParseRef(string(kind) + "/" + name); err == nil && rule.lists(name) {
				refs = append(refs, ref.Object())
			}
		}
	}
	return refs
}

func (p Policy) watches(object consumers.Ref) bool {
	return slices.ContainsFunc(p.watch, object.Overlaps)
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
