package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/cli/config"
	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
	"rotator/internal/words"
)

// forOneCommand are the flags that a file must give to a command by name. A yes that was meant for
// rotate would otherwise turn a look at a rollback into a real one.
var forOneCommand = []string{"yes", "take-over", "escalate"}

// isDrastic is true of a flag that makes changes, or accepts a loss or an outage.
func isDrastic(flag *pflag.Flag) bool {
	return slices.Contains(forOneCommand, flag.Name) || strings.HasPrefix(strings.Join(flag.Annotations[sectionKey], ""), "Overrides") || isEmergency(flag)
}

// checkConfig tries every setting on every command that it is for. So a mistake
// shows on the day that it is made, and not on the night that its cluster is due.
func checkConfig(file config.File) error {
	c := configCheck{commands: clusterCommands()}
	for _, s := range file.Defaults {
		if err := c.check(s, false); err != nil {
			return err
		}
	}
	for _, cluster := range file.Clusters {
		for _, s := range cluster.Settings {
			if err := c.check(s, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// clusterCommands are made anew, so that values can be tried on them.
func clusterCommands() []*cobra.Command {
	return slices.DeleteFunc(NewRoot().Commands(), func(command *cobra.Command) bool { return command.Flags().Lookup(configFlag) == nil })
}

type configCheck struct{ commands []*cobra.Command }

func (c configCheck) check(s config.Setting, ofCluster bool) error {
	takers, err := c.takersOf(s)
	switch {
	case err != nil:
		return err
	case s.Flag == configFlag:
		return s.Errorf("one file cannot include another").WithHint("share settings under defaults, or by a YAML anchor")
	case slices.Contains(forOneCommand, s.Flag) && s.Command == "":
		return s.Errorf("it must say which command it is for").WithHint("put it under commands > %s, or pass --%s", takers[0].Name(), s.Flag)
	case s.Flag == config.NameFlag && (ofCluster || s.Command != ""):
		return s.Errorf("it can stand only directly under defaults").WithHint("an entry's key is its cluster's name")
	}
	if tryValues(takers, s) == nil {
		return nil
	}
	return tryValues(clusterCommands(), s) // in case only the values of other entries were in its way
}

// takes reports whether a setting is for this command.
func takes(command *cobra.Command, s config.Setting) bool {
	flag := command.Flags().Lookup(s.Flag)
	// Hidden flags are kubectl's, whose names mean something else in other commands.
	return flag != nil && s.Flag != "help" && (s.Command == command.Name() || s.Command == "" && !flag.Hidden)
}

// takersOf returns the commands that a setting is for, of which there must be one.
func (c configCheck) takersOf(s config.Setting) ([]*cobra.Command, error) {
	takers := slices.DeleteFunc(slices.Clone(c.commands), func(command *cobra.Command) bool { return !takes(command, s) })
	if len(takers) > 0 {
		return takers, nil
	}
	var known []string
	for _, command := range c.commands {
		known = append(known, slices.DeleteFunc(flagNames(command), func(name string) bool {
			return !takes(command, config.Setting{Command: s.Command, Flag: name})
		})...)
	}
	if len(known) == 0 {
		_, unknown := words.Choose("cluster command", s.Command, words.Map(c.commands, (*cobra.Command).Name))
		return nil, s.Errorf("%w", unknown).WithHint("%s", fault.HintOf(unknown))
	}
	err := s.Errorf("unknown key: no cluster command has such a flag").WithHint("a key is a flag's long name; `rotator rotate --help` lists most")
	if s.Command != "" {
		err = s.Errorf("unknown key: `rotator %s` has no such flag", s.Command).WithHint("see `rotator %s --help`", s.Command)
	}
	if nearest, near := nearestFlag(append(known, "commands"), s.Flag); near {
		return nil, err.WithHint("did you mean %s?", nearest)
	}
	return nil, err
}

// tryValues opens no file that a setting names, since another cluster's need not be on this machine.
func tryValues(commands []*cobra.Command, s config.Setting) error {
	var accepts string
	var refusal error
	for _, command := range commands {
		if !takes(command, s) {
			continue
		}
		flag := command.Flags().Lookup(s.Flag)
		flagcheck.Forget(flag)
		_, err := typedFor(flag, s)
		if !namesFiles(flag) {
			err = applySetting(command.Flags(), s)
		}
		if err == nil {
			accepts = command.Name()
		} else if refusal == nil {
			refusal = err
		}
	}
	if refusal != nil && accepts != "" {
		return fault.Usage.Errorf("%w", refusal).WithHint("%s; to give it to `rotator %s` alone, put it under commands > %[2]s", fault.HintOf(refusal), accepts)
	}
	return refusal
}
