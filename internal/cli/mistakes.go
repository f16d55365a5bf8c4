package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/exit"
	"rotator/internal/words"
)

// flagAliases are spellings that kops, or habit, suggest.
var flagAliases = map[string]string{
	"cluster": "name", "cluster-name": "name", "state-store": "state", "control-plane-interval": "master-interval",
}

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(strings.ToLower(name), "_", "-"))
}

// explainFlagError keeps a value's own hint, and suggests a flag for a typo.
func explainFlagError(command *cobra.Command, err error) error {
	hint := exit.HintOf(err)
	if invalid, found := errors.AsType[*pflag.InvalidValueError](err); found {
		name := "--" + invalid.GetFlag().Name
		switch typed := invalid.GetValue(); {
		case hint != "" || typed == "" || strings.Contains(typed, "-----BEGIN"):
			err = exit.Usage.Errorf("%s: %w", name, withoutKeys(typed, invalid.Unwrap()))
		default:
			err = exit.Usage.Errorf("%s %q: %w", name, typed, invalid.Unwrap())
		}
	}
	if unknown, found := errors.AsType[*pflag.NotExistError](err); found {
		typed := unknown.GetSpecifiedName()
		if shorthands := unknown.GetSpecifiedShortnames(); shorthands != "" {
			typed, _, _ = strings.Cut(shorthands, "=")
		}
		if flag, near := nearestFlag(command, typed); near {
			hint = "did you mean --" + flag + "?"
		}
	}
	if hint == "" {
		hint = seeHelp(command)
	}
	return exit.Usage.Errorf("%s", err.Error()).WithHint("%s", hint)
}

// withoutKeys keeps a key that was given in place of its file's name out of the error.
func withoutKeys(typed string, cause error) error {
	if strings.Contains(typed, "-----BEGIN") {
		return errors.New("give the names of files, not their content")
	}
	return cause
}

func nearestFlag(command *cobra.Command, typed string) (string, bool) {
	var known []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if alias := flagAliases[typed]; command.Flags().Lookup(alias) != nil {
		return alias, true
	}
	distance := func(name string) int {
		if len(typed) > 2 && strings.HasPrefix(name, typed) {
			return 1
		}
		return levenshtein.ComputeDistance(typed, name)
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return nearest, distance(nearest) <= 1+len(typed)/4
}

func seeHelp(command *cobra.Command) string { return "see `" + command.CommandPath() + " --help`" }

// noArguments refuses what may be half of a flag, as in `--only a, b` or `--yes false`.
func noArguments(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	err := exit.Usage.Errorf("`%s` takes only flags, and %q is not one", command.CommandPath(), args[0])
	switch flags := command.Flags(); {
	case flags.Changed("only") || flags.Changed("except"):
		return err.WithHint("join several credentials with commas and no spaces")
	case flags.Lookup("name") != nil && strings.Contains(args[0], "."):
		return err.WithHint("to name a cluster, pass --name %s", args[0])
	}
	return err.WithHint("%s", seeHelp(command))
}

// unknownCommand checks the arguments of a command that only has subcommands.
func unknownCommand(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var known []string
	for _, sub := range command.Commands() {
		if sub.IsAvailableCommand() {
			known = append(known, sub.Name())
		}
	}
	_, err := words.Choose("command", args[0], known)
	return err
}
