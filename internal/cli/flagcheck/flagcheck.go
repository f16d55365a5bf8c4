// Package flagcheck makes the flags of every command read their values by the same rules.
package flagcheck

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"rotator/internal/text"
)

// The mistakes that any flag can have.
var (
	// An unset shell variable must not turn `--only "$WHAT"` into everything, or switch `--plan-id "$ID"` off.
	ErrEmpty    = errors.New("it is empty; leave the flag out to get its default")
	ErrMissing  = errors.New("that is a flag, so the value is missing")
	ErrRepeated = errors.New("the flag was already given with another value, and takes one")
)

const (
	laterOverrides = "later-overrides"
	neverOverride  = "never-override"
)

// Repeater is a flag's value that itself adds up, or refuses, what it is given several times.
type Repeater interface{ Repeats() }

// LetLaterOverride makes a command take the later of two values. It must report Overridden.
// That is how Helm charts are used: their extra arguments come after their own.
func LetLaterOverride(command *cobra.Command) *cobra.Command {
	command.Annotations = map[string]string{laterOverrides: "true"}
	return command
}

// NeverOverride exempts a flag from LetLaterOverride.
func NeverOverride(flag *pflag.Flag) { flag.Annotations[neverOverride] = []string{"true"} }

// Overridden names the flags that lost a value to a later one.
func Overridden(command *cobra.Command) (names []string) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if value, ok := flag.Value.(*guarded); ok && value.overridden {
			names = append(names, flag.Name)
		}
	})
	return names
}

// AddsUp reports whether a flag may be given several times.
func AddsUp(flag *pflag.Flag) bool {
	value, isGuarded := flag.Value.(*guarded)
	if !isGuarded {
		return false
	}
	single, decides := value.Value.(interface{ Once() bool })
	return value.repeats() && (!decides || !single.Once())
}

// Forget lets a flag that takes one value take another, for trying many.
func Forget(flag *pflag.Flag) {
	if value, isGuarded := flag.Value.(*guarded); isGuarded {
		value.given = false
		if own, remembers := value.Value.(interface{ Forget() }); remembers {
			own.Forget()
		}
	}
}

// Guard applies the rules to all of a command's flags, so that none can be defined without them.
func Guard(command *cobra.Command) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		mayOverride := command.Annotations[laterOverrides] != "" && flag.Annotations[neverOverride] == nil
		flag.Value = &guarded{Value: flag.Value, name: flag.Name, mayOverride: mayOverride}
	})
}

type guarded struct {
	pflag.Value
	name              string
	mayOverride       bool
	given, overridden bool
}

func (g *guarded) Set(typed string) error {
	cleaned, err := g.clean(typed)
	if err != nil {
		return err
	}
	earlier := g.String()
	if err := g.Value.Set(cleaned); err != nil {
		return err
	}
	if g.given && !g.repeats() && g.String() != earlier {
		if !g.mayOverride {
			return ErrRepeated
		}
		g.overridden = true
	}
	g.given = true
	return nil
}

func (g *guarded) repeats() bool {
	switch g.Value.(type) {
	case Repeater, pflag.SliceValue:
		return true
	}
	return strings.HasPrefix(g.Type(), "stringTo") || g.Type() == "func"
}

// clean rewrites what was typed into the one form that pflag reads.
func (g *guarded) clean(typed string) (string, error) {
	trimmed := strings.TrimSpace(typed)
	_, ownRules := g.Value.(Repeater)
	switch {
	case trimmed == "":
		return "", ErrEmpty
	case g.name == "password" || g.name == "token":
		return typed, nil
	case strings.HasPrefix(trimmed, "--"):
		return "", ErrMissing
	case g.Type() == "duration" && !ownRules:
		duration, err := text.ParseDuration(trimmed)
		return duration.String(), err
	case g.Type() == "stringSlice":
		return g.cleanList(trimmed)
	}
	return trimmed, nil
}

func (g *guarded) cleanList(typed string) (string, error) {
	items := text.List(typed)
	if len(items) == 0 {
		return "", ErrEmpty
	}
	if strings.HasSuffix(g.name, "namespaces") {
		// A name that no namespace can have would match nothing, and say nothing.
		for i, item := range items {
			items[i] = strings.ToLower(strings.Trim(item, `"'`))
			if len(validation.IsDNS1123Label(items[i])) > 0 {
				return "", fmt.Errorf("%q cannot be the name of a namespace", item)
			}
		}
	}
	return strings.Join(items, ","), nil
}
