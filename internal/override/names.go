// Package override matches the objects that an override names, as in --force-pods=batch/import.
package override

import (
	"slices"
	"strings"
)

// Names are as the operator typed them. One that ends in * stands for all that begin with the rest.
type Names []string

// Cover reports whether any of these objects is named. Each is given as a report prints it:
// "shop/db", or with its kind, "Secret shop/db", which both shop/db and secret/shop/db name.
func (n Names) Cover(objects ...string) bool {
	return slices.ContainsFunc(n, func(name string) bool { return matchesAny(name, objects) })
}

// Unmatched returns the names that cover none of these objects.
func (n Names) Unmatched(objects []string) Names {
	return slices.DeleteFunc(slices.Clone(n), func(name string) bool { return matchesAny(name, objects) })
}

// String is the same for any order and letter case.
func (n Names) String() string {
	names := make([]string, len(n))
	for i, name := range n {
		names[i] = strings.ToLower(name)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

func matchesAny(name string, objects []string) bool {
	prefix, isOpen := strings.CutSuffix(strings.ToLower(name), "*")
	matches := func(object string) bool {
		return object != "" && (object == prefix || isOpen && strings.HasPrefix(object, prefix))
	}
	return slices.ContainsFunc(objects, func(object string) bool {
		kind, ref, hasKind := strings.Cut(strings.ToLower(object), " ")
		if !hasKind {
			return matches(kind)
		}
		// In job/*, job is a namespace: a kind counts only before a whole reference.
		return matches(ref) || strings.Count(prefix, "/") == strings.Count(ref, "/")+1 && matches(kind+"/"+ref)
	})
}
