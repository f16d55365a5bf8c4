package intent

import (
	"cmp"
	"slices"
	"strings"

	"rotator/internal/fault"
	"rotator/internal/words"
)

// Everything, in --only or --also, is each credential that needs no file.
const Everything = "all"

// offered lists, in their fixed order, the credentials that can be chosen and that pass a test.
func (r *resolver) offered(keep func(Offer) bool) (names []string) {
	for _, offer := range r.offers {
		if !offer.Gone && keep(offer) {
			names = append(names, offer.Name)
		}
	}
	return names
}

// byDefault is what a rotation takes when no credential is named.
func (r *resolver) byDefault() []string {
	return r.offered(func(offer Offer) bool { return !offer.OptIn || r.supplied(offer.Name) })
}

func (r *resolver) supplied(name string) bool {
	_, given := r.Files[name]
	return given
}

func (r *resolver) chooseCredentials() ([]string, error) {
	for name := range r.Files {
		if offer := offerOf(r.offers, name); offer.Name == "" {
			return nil, fault.Usage.Errorf("%s has no %s to replace", r.cluster.Name, name).WithHint("`rotator inspect` lists what it has")
		}
	}
	if len(r.Only)+len(r.Also)+len(r.Except) == 0 {
		return nil, nil
	}
	only, onlyErr := r.named(r.Only)
	also, alsoErr := r.named(r.Also)
	except, exceptErr := r.named(r.Except)
	if err := cmp.Or(onlyErr, alsoErr, exceptErr); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(except, r.supplied); i >= 0 {
		return nil, fault.Usage.Errorf("--except %s and --%s contradict each other", except[i], offerOf(r.offers, except[i]).Flag).WithHint("leave one of them out")
	}
	if len(r.Only) == 0 {
		only = r.byDefault()
	}
	chosen := r.offered(func(offer Offer) bool {
		wanted := slices.Contains(only, offer.Name) || slices.Contains(also, offer.Name) || r.supplied(offer.Name)
		return wanted && !slices.Contains(except, offer.Name)
	})
	if len(chosen) == 0 {
		return nil, fault.Usage.Errorf("--only and --except leave nothing to rotate").WithHint("name at least one credential that is not excepted")
	}
	return chosen, nil
}

func (r *resolver) named(typed []string) (names []string, _ error) {
	for _, each := range typed {
		if strings.EqualFold(strings.TrimSpace(each), Everything) {
			names = append(names, r.offered(func(offer Offer) bool { return offer.Flag == "" })...)
			continue
		}
		name, err := words.Choose("credential", each, r.offered(func(Offer) bool { return true }))
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// chosenOrDefault is what a start or an escalation takes.
func (r *resolver) chosenOrDefault() []string {
	if r.chosen == nil {
		return r.byDefault()
	}
	return r.chosen
}

// choosesOthers reports whether the options name other credentials than the rotation has.
// One that joined by its file need not be named again.
func (r *resolver) choosesOthers() bool {
	begun := slices.DeleteFunc(slices.Clone(r.state.Credentials), func(name string) bool {
		return r.state.Files[name] != "" && !slices.Contains(r.chosen, name)
	})
	return r.chosen != nil && !slices.Equal(r.chosen, begun)
}

func (r *resolver) covers(credentials []string) bool {
	return !slices.ContainsFunc(credentials, func(name string) bool { return !r.state.Rotates(name) })
}
