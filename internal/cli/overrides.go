package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
	"rotator/internal/override"
	"rotator/internal/text"
)

const (
	overrideSection = "Overrides, each for one run"
	// namespaced is how most objects of an override are written.
	namespaced = "NAMESPACE/NAME"
)

// overrideValue is a switch that may instead name the objects for which it is on.
type overrideValue struct {
	all      *bool
	names    *override.Names
	form     string
	switched bool
}

func overrideFlag(command *cobra.Command, name string, all *bool, names *override.Names, form, usage string) {
	usage = fmt.Sprintf("%s; with =%s,... only those", usage, form)
	command.Flags().VarPF(&overrideValue{all: all, names: names, form: form}, name, "", usage).NoOptDefVal = "true"
}

func (v *overrideValue) Repeats()     {}
func (v *overrideValue) Type() string { return "bool" } // so that the help shows no value after a space

func (v *overrideValue) String() string {
	if len(*v.names) > 0 {
		return v.names.String()
	}
	return strconv.FormatBool(*v.all)
}

func (v *overrideValue) Set(typed string) error {
	on, err := strconv.ParseBool(typed)
	switch isSwitch := err == nil; {
	case isSwitch && len(*v.names) > 0, !isSwitch && v.switched:
		return errors.New("it is given both with names and without, which would be for all")
	case isSwitch && v.switched && on != *v.all:
		return flagcheck.ErrRepeated
	case isSwitch:
		*v.all, v.switched = on, true
		return nil
	}
	listed := text.List(typed)
	if len(listed) == 0 {
		return flagcheck.ErrEmpty
	}
	for _, name := range listed {
		if err := v.check(name); err != nil {
			return err
		}
	}
	*v.names = append(*v.names, listed...)
	return nil
}

func (v *overrideValue) check(name string) error {
	parts := strings.Split(name, "/")
	switch {
	case name == "*":
		return errors.New("for all, pass the flag with no value")
	case strings.Contains(strings.TrimSuffix(name, "*"), "*"):
		return fmt.Errorf("%q has a * that is not at its end", name)
	case v.form == namespaced && (len(parts) < 2 || len(parts) > 3 || parts[0] == "" || strings.HasSuffix(name, "/")):
		return fmt.Errorf("%q is not %s, such as shop/db", name, namespaced)
	}
	return checkName(name)
}

// noLooseNames explains `--force-pods shop/db`, which would be the override for all, and an argument.
func noLooseNames(command *cobra.Command, args []string) error {
	err := noArguments(command, args)
	if err != nil && strings.Contains(args[0], "/") {
		return fault.Usage.Errorf("%w", err).WithHint("an override takes its objects after an = and with commas, as in --force-pods=shop/a,shop/b")
	}
	return err
}
