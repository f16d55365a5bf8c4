// Package words phrases counts, lists and suggestions for messages.
package words

import (
	"fmt"
	"slices"
	"strings"
)

// ShownInAList is how many items Some names.
const ShownInAList = 3

// Count returns "1 pod" or "3 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some joins the first few items and counts the rest.
func Some(items []string) string {
	if len(items) <= ShownInAList {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:ShownInAList], ", "), len(items)-ShownInAList)
}

// Map returns the text of each item.
func Map[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

// Union is the sorted names that are in either list, once each.
func Union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
