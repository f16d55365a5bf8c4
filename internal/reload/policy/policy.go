// Package policy reads what a workload's annotations ask for.
package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"rotator/internal/consumers"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/record"
	"rotator/internal/text"
)

// The annotations on a workload.
const (
	prefix   = "rotator/"
	OnChange = prefix + "on-change"
	Watch    = prefix + "watch"
	Ignore   = prefix + "ignore"
	Snapshot = prefix + "snapshot"
	Debounce = prefix + "debounce"
	Release  = prefix + "release"
)

// Action is how a change reaches the pods.
type Action string

// The values of OnChange.
const (
	Restart Action = "restart"
	Evict   Action = "evict"
	Notify  Action = "notify"
	None    Action = "none"
)

// Defaults are the controller's settings, for what annotations leave open.
type Defaults struct {
	Debounce       time.Duration
	All            bool // manage workloads that have no annotation
	WholeObject    bool // any key of a used object is a trigger
	NoSnapshots    bool
	Wave           bool           // honour Wave's annotations
	CSI            bool           // follow SecretProviderClasses
	OnCreate       bool           // a listed object counts when it appears
	OnDelete       bool           // and when it goes
	IgnoredKind    consumers.Kind // never read
	Renamed        peer.Renames
	CrossNamespace []string // whose objects any workload may follow; * for all
}

// Reads reports whether the install follows objects of this kind.
func (d Defaults) Reads(kind consumers.Kind) bool {
	return kind != d.IgnoredKind && (kind != consumers.ProviderClass || d.CSI)
}

// Policy is one workload's wishes.
type Policy struct {
	Managed  bool // the controller looks after it
	Action   Action
	Debounce time.Duration
	Snapshot Pinning
	Problems []Problem
	Install  Defaults
	// AskedBy is an annotation that put it in the controller's care, if one did.
	AskedBy string
	// RestartsInPlace has Argo Rollouts replace the pods, and leaves the template alone.
	RestartsInPlace bool
	// Scheduler is the one to put back, where Wave has kept the pods from starting.
	Scheduler string

	watch, ignore []consumers.Ref
	extras        []consumers.Ref // Wave's
	everyUse      bool            // else Reloader's annotations choose the objects
	reloader      map[consumers.Kind]reloaderRule
}

// Pinning says which objects get snapshots.
type Pinning struct {
	All      bool
	Objects  []consumers.Ref
	Existing bool // also those that the template is pinned to now
}

// Any reports whether anything may be pinned.
func (p Pinning) Any() bool { return p.All || p.Existing || len(p.Objects) > 0 }

// Problem is an annotation, or a part of one, that was passed over.
type Problem struct {
	Annotation string
	Err        error
	Idle       bool // it is Reloader's or Wave's, and has no effect here
}

func (p Problem) String() string { return fmt.Sprintf("%s: %v", p.Annotation, p.Err) }

// Parse reads the annotations of a workload and of its pod template. It makes
// the best of bad ones, and lists them in Problems.
func Parse(annotations, onTemplate map[string]string, defaults Defaults) Policy {
	p := Policy{Action: Restart, Debounce: defaults.Debounce, Install: defaults}
	annotations, onTemplate = p.withUsualNames(annotations), p.withUsualNames(onTemplate)
	p.parseReloader(annotations, onTemplate)
	reloaderChooses := p.AskedBy != ""
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if strings.HasPrefix(name, prefix) {
			p.note(name, p.parse(name, annotations[name], defaults))
		}
		if name == OnChange || name == Watch || name == Snapshot {
			p.AskedBy, p.everyUse = name, !reloaderChooses
		}
	}
	for _, name := range []string{OnChange, Watch, Ignore, Snapshot, Debounce, Release} {
		if _, misplaced := onTemplate[name]; misplaced {
			p.note(name, errors.New(belongsOnWorkload))
		}
	}
	p.parseWave(annotations)
	p.Managed = p.AskedBy != "" || slices.ContainsFunc(followable, func(kind consumers.Kind) bool { return p.reloader[kind].auto })
	if !p.Managed {
		p.Action = None
	}
	p.noteIdle(annotations, onTemplate)
	return p
}

func (p *Policy) parse(name, value string, defaults Defaults) (err error) {
	switch name {
	case OnChange:
		p.Action = Action(value)
		if !slices.Contains([]Action{Restart, Evict, Notify, None}, p.Action) {
			p.Action = None // a guess could restart what must not be
			return fmt.Errorf("%q is not restart, evict, notify or none", value)
		}
	case Watch:
		p.watch, err = parseRefs(text.List(value))
	case Ignore:
		p.ignore, err = parseRefs(text.List(value))
	case Snapshot:
		if defaults.NoSnapshots {
			return errors.New("the controller runs with --snapshots=false")
		}
		p.Snapshot, err = parsePinning(text.List(value))
	case Debounce:
		err = p.parseDebounce(value)
	case Release, record.Annotation: // read elsewhere
	default:
		err = errors.New("no such annotation; there are on-change, watch, ignore, snapshot, debounce and release")
	}
	return err
}

func (p *Policy) parseDebounce(value string) error {
	duration, err := text.ParseDuration(value)
	if err != nil {
		return fmt.Errorf("%q is not a duration such as 30s", value)
	}
	p.Debounce = duration
	return nil
}

func (p *Policy) note(annotation string, err error) {
	if err != nil {
		p.Problems = append(p.Problems, Problem{Annotation: p.Install.Renamed.Of(annotation), Err: err})
	}
}

// idle notes, once, why a peer's annotation has no effect.
func (p *Policy) idle(annotation, format string, args ...any) {
	if !slices.ContainsFunc(p.Problems, func(problem Problem) bool { return problem.Annotation == annotation }) {
		p.Problems = append(p.Problems, Problem{Annotation: annotation, Err: fmt.Errorf(format, args...), Idle: true})
	}
}

func parsePinning(items []string) (Pinning, error) {
	all := slices.Contains(items, "*")
	refs, err := parseRefs(slices.DeleteFunc(items, func(item string) bool { return item == "*" }))
	for _, ref := range refs {
		if ref.Key != "" {
			err = errors.Join(err, fmt.Errorf("%q names a key, but a snapshot is of an object", ref))
		}
	}
	// A typing error must not unpin a workload, which would restart it.
	return Pinning{All: all, Objects: refs, Existing: err != nil}, err
}

func parseRefs(items []string) (refs []consumers.Ref, problems error) {
	for _, item := range items {
		if ref, err := consumers.ParseRef(item); err != nil {
			problems = errors.Join(problems, err)
		} else {
			refs = append(refs, ref)
		}
	}
	return refs, problems
}

// split reads a list of a peer's. In those a semicolon parts nothing, so taking it would restart more than the peer did.
func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
