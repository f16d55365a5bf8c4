package words

import (
	"strings"

	"github.com/agnivade/levenshtein"

	"rotator/internal/fault"
)

// Choose matches what was typed to one of the choices, in any letter case.
// What names the kind of choice in the error, which suggests the nearest one.
func Choose[T ~string](what, typed string, choices []T) (T, error) {
	cleaned := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "_", "-")
	var nearest T
	least := len(cleaned)/3 + 2 // a choice that takes this many edits is no typo
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(cleaned, strings.ToLower(string(choice)))
		if distance == 0 {
			return choice, nil
		}
		if distance < least {
			nearest, least = choice, distance
		}
	}
	all := strings.Join(Map(choices, func(choice T) string { return string(choice) }), ", ")
	err := fault.Usage.Errorf("unknown %s %q", what, typed)
	if nearest != "" {
		return "", err.WithHint("did you mean %s? The choices are %s", nearest, all)
	}
	return "", err.WithHint("the choices are %s", all)
}
