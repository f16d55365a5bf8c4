package credential

import (
	"context"
	"slices"

	"rotator/internal/fault"
	"rotator/internal/intent"
	"rotator/pkg/phases"
)

// Set is a cluster's credentials. Its methods speak for those that the checkpoint rotates.
type Set struct {
	*Scope
	// Offers are what can be rotated, in a fixed order, and what the latest rotation names besides.
	Offers []intent.Offer

	byName map[string]credential
}

// Files lists the flags that supply a credential's new value.
func Files() (files []File) {
	for _, k := range kinds {
		if k.file != nil {
			file := *k.file
			file.Credential = k.name
			files = append(files, file)
		}
	}
	return files
}

// Names lists the credentials that a cluster usually has, without asking one.
func Names() []string {
	names := slices.Clone(usualEtcdCAs)
	for _, k := range kinds {
		if k.name != "" {
			names = append(names, k.name)
		}
	}
	return names
}

// Find looks for every kind of credential. What cannot be read is left for preflight to report.
func Find(ctx context.Context, scope *Scope) (*Set, error) {
	s := &Set{Scope: scope, byName: map[string]credential{}}
	var keysets, others []string
	for _, k := range kinds {
		for _, name := range k.find(ctx, scope) {
			if phases.IsKeyset(name) {
				keysets = append(keysets, name)
			} else {
				others = append(others, name)
			}
		}
	}
	slices.Sort(keysets)
	for _, name := range keysets {
		scope.Store.LoadKeyset(ctx, name)
	}
	found := slices.Concat(keysets, others)
	var recorded []string
	if latest := scope.state(); latest != nil {
		recorded = latest.Credentials
	}
	for _, name := range slices.Concat(found, recorded) {
		if err := s.add(name, !slices.Contains(found, name)); err != nil {
			return nil, err
		}
	}
	return s, context.Cause(ctx)
}

func (s *Set) add(name string, gone bool) error {
	if s.byName[name] != nil {
		return nil
	}
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name || k.owns != nil && k.owns(name) })
	if i < 0 {
		return fault.Refused.Errorf("the latest rotation is of %q, which this rotator does not know", name).WithHint("use the newer rotator that began it")
	}
	opened := kinds[i].open(s.Scope, name)
	_, archived := opened.(archiver)
	offer := intent.Offer{Name: name, Reach: opened.describe().reach, Gone: gone, OptIn: kinds[i].optIn, Archived: archived}
	if kinds[i].file != nil {
		offer.Flag = kinds[i].file.Flag
	}
	s.byName[name], s.Offers = opened, append(s.Offers, offer)
	return nil
}

// Available names what can be rotated.
func (s *Set) Available() (names []string) {
	for _, offer := range s.Offers {
		if !offer.Gone {
			names = append(names, offer.Name)
		}
	}
	return names
}

// rotated lists the rotated credentials that can do something.
func rotated[Ability any](s *Set) (able []Ability) {
	for _, name := range s.state().Credentials {
		if each, can := s.byName[name].(Ability); can {
			able = append(able, each)
		}
	}
	return able
}

// first returns the first objection of several credentials, or "".
func first[Ability any](credentials []Ability, objection func(Ability) string) string {
	for _, each := range credentials {
		if reason := objection(each); reason != "" {
			return reason
		}
	}
	return ""
}
