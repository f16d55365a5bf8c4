package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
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
	hint := fault.HintOf(err)
	if invalid, found := errors.AsType[*pflag.InvalidValueError](err); found {
		err = explainValue(invalid)
	}
	if unknown, found := errors.AsType[*pflag.NotExistError](err); found {
		typed := unknown.GetSpecifiedName()
		if shorthands := unknown.GetSpecifiedShortnames(); shorthands != "" { // as in -yes
			typed, _, _ = strings.Cut(shorthands, "=")
			err = fmt.Errorf("unknown flag: -%s", typed) // without its value, which may be a token
		}
		if flag, near := nearestFlag(flagNames(command), typed); near {
			hint = "did you mean --" + flag + "?"
		}
	}
	return fault.Usage.Errorf("%w", err).WithHint("%s", cmp.Or(hint, seeHelp(command)))
}

func explainValue(invalid *pflag.InvalidValueError) error {
	name, typed, cause := "--"+invalid.GetFlag().Name, invalid.GetValue(), invalid.Unwrap()
	switch {
	case strings.Contains(typed, "-----BEGIN"): // a key, which the cause could quote
		return fmt.Errorf("%s: give the names of files, not their content", name)
	case errors.Is(cause, flagcheck.ErrRepeated) || name == "--kubeconfig": // it may be a token, or a pasted kubeconfig
		return fmt.Errorf("%s: %w", name, cause)
	case typed == "" || fault.HintOf(cause) != "": // a cause with a hint quotes the value itself
		return fmt.Errorf("%s: %w", name, cause)
	}
	return fmt.Errorf("%s %q: %w", name, typed, cause)
}

func flagNames(command *cobra.Command) (names []string) {
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

func nearestFlag(known []string, typed string) (string, bool) {
	if alias := flagAliases[typed]; slices.Contains(known, alias) {
		return alias, true
	}
	distance := func(name string) int {
		if len(typed) > 2 && strings.HasPrefix(name, typed) { // an abbreviation counts as one slip
			return 1
		}
		return levenshtein.ComputeDistance(typed, name)
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	forgiven := 1 + len(typed)/4
	return nearest, distance(nearest) <= forgiven
}

func seeHelp(command *cobra.Command) string { return "see `" + command.CommandPath() + " --help`" }

// noArguments refuses what may be half of a flag, as in `--only a, b` or `--yes false`.
func noArguments(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if strings.HasPrefix(strings.ToLower(args[0]), "http") && strings.Contains(args[0], "://") { // a webhook's is a secret
		return fault.Usage.Errorf("`%s` takes only flags, and was given a bare URL", command.CommandPath()).WithHint("give each URL a flag of its own")
	}
	err := fault.Usage.Errorf("`%s` takes only flags, and %q is not one", command.CommandPath(), args[0])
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
