package reload

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
)

const (
	// maxGone bounds the digests kept of deleted objects that a pattern matched. Tools that put
	// a hash in each name would otherwise grow the record until it could not be written.
	maxGone = 100
	// clockSlack allows for the API server's whole seconds, and for its clock.
	clockSlack = 2 * time.Second
)

// Input is something that the workload reads or watches.
type Input struct {
	policy.Input
	Trigger  bool
	InPlace  bool   // no container needs a restart to see it change
	Current  string // its digest now
	Recorded string // when it was last delivered; empty at first sight
	missing  bool   // it is absent and required, so no pod can be running with that state
	mounted  bool   // a kubelet reads it before any container starts
}

// findInputs covers every use, trigger or not, so that `rotator consumers` can say who is stale.
func (p *Plan) findInputs(uses []consumers.Use) []Input {
	byID := map[string]Input{}
	for _, use := range uses {
		if use.Delivered() {
			input := policy.Input{Ref: use.Ref()}
			byID[input.ID()] = Input{Input: input}
		}
	}
	for _, trigger := range p.Policy.Triggers(uses, p.Objects, p.recordedObjects()) {
		if !slices.Contains(p.next.Ignored, trigger.Object().String()) {
			byID[trigger.ID()] = Input{Input: trigger, Trigger: true}
		}
	}
	var inputs []Input
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		input := byID[id]
		input.Recorded = p.next.Digests[id]
		if earlier, seen := p.Unrecorded[input.Object()]; seen && input.Recorded == "" {
			input.Recorded = p.baseline(p.compare(input, earlier, uses))
		}
		inputs = append(inputs, p.compare(input, p.Objects.Get(input.Object()), uses))
	}
	return inputs
}

// findIgnored remembers an object's mark, so that deleting the object is ignored too.
func (p *Plan) findIgnored(uses []consumers.Use) []string {
	var ignored []string
	for _, use := range uses {
		ref := use.Ref().Object()
		object := p.Objects.Get(ref)
		if use.Delivered() && (object != nil && object.Ignored || object == nil && slices.Contains(p.next.Ignored, ref.String())) {
			ignored = append(ignored, ref.String())
		}
	}
	slices.Sort(ignored)
	return slices.Compact(ignored)
}

// recordedObjects are those that were there once, and so may be back with other values.
func (p *Plan) recordedObjects() []consumers.Ref {
	if p.Policy.Patterns() == "" {
		return nil
	}
	var gone []consumers.Ref
	for id, sum := range p.next.Digests {
		if ref := policy.RefOf(id).Object(); sum != digest.Absent && ref.Namespace == "" && p.Policy.Install.Reads(ref.Kind) && p.Objects.Get(ref) == nil {
			gone = append(gone, ref)
		}
	}
	if len(gone) > maxGone && !p.Policy.Install.OnDelete {
		return nil
	}
	return gone
}

// listing begins anew when the patterns change, since what they then match is not new.
func (p *Plan) listing() record.Listing {
	switch patterns := p.Policy.Patterns(); {
	case patterns == "" || !p.Policy.Install.OnCreate:
		return record.Listing{}
	case patterns != p.next.Listing.Of:
		return record.Listing{Of: patterns, Since: p.Now.UTC().Truncate(time.Second)}
	}
	return p.next.Listing
}

// compare fills in what the object, which may be nil, and the uses say of an input.
func (p *Plan) compare(input Input, object *digest.Object, uses []consumers.Use) Input {
	input.Current = input.Digest(p.Key, object)
	input.InPlace = !p.isPinned(input)
	for _, use := range uses {
		if !use.Delivered() || !use.Ref().Overlaps(input.Ref) {
			continue
		}
		input.InPlace = input.InPlace && use.InPlace()
		input.mounted = input.mounted || use.Via == consumers.Volume || use.Via == consumers.SubPath
		input.missing = input.missing || input.Current == digest.Absent && object.Lacks(use)
	}
	install := p.Policy.Install
	switch {
	case input.Kind == consumers.ProviderClass:
		return withRotation(input, object)
	case input.missing && install.OnCreate && input.Recorded == "":
		input.Recorded = digest.Absent
	case !input.Listed:
	case object == nil && input.Recorded == "" && !install.OnCreate, object == nil && input.Recorded != "" && !install.OnDelete:
		input.Current = input.Recorded
	case object != nil && input.Recorded == digest.Absent && !install.OnCreate:
		input.Recorded = ""
	case object != nil && input.Recorded == "" && p.isNewMatch(object):
		input.Recorded = digest.Absent
	}
	return input
}

func (p *Plan) isNewMatch(object *digest.Object) bool {
	listing := p.next.Listing
	sameListing := listing.Of != "" && listing.Of == p.Policy.Patterns() && p.Policy.Install.OnCreate && !p.newRollout
	return sameListing && object.CreationTimestamp.After(listing.Since.Add(-clockSlack))
}

// withRotation counts only a rotation that came after the recorded one. Mounts go with
// their pods, so the latest that is left may be an old one. The digest is SUM@VERSION.
func withRotation(input Input, class *digest.Object) Input {
	recordedSum, recordedVersion, dated := strings.Cut(input.Recorded, "@")
	switch {
	case class == nil || class.ResourceVersion == "":
		input.Current = cmp.Or(input.Recorded, digest.Absent)
	case dated && (!class.Rotated || input.Current == recordedSum || !digest.Later(class.ResourceVersion, recordedVersion)):
		input.Current = input.Recorded
	default:
		input.Current += "@" + class.ResourceVersion
		if !class.Rotated {
			input.Recorded = "" // the first mount is the baseline
		}
	}
	return input
}
