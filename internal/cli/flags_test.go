package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/cli/flagcheck"
)

func parse(t *testing.T, args ...string) (*cobra.Command, error) {
	t.Helper()
	command, flags, err := NewRoot().Find(args)
	if err != nil {
		t.Fatal(err)
	}
	return command, command.ParseFlags(flags)
}

func TestFlagsAsPeopleTypeThem(t *testing.T) {
	for _, test := range []struct{ line, flag, want string }{
		{"controller|--ignore-namespaces|kube-system, live", "ignore-namespaces", "[kube-system,live]"},
		{"controller|--namespaces|Shop billing,\r\n|--namespaces|a;b", "namespaces", "[shop,billing,a,b]"},
		{"controller|--debounce|2 sec", "debounce", "2s"},
		{"controller|--debounce|500us", "debounce", "500µs"},
		{"sync|--from|secret/a, secret/b", "from", "[secret/a,secret/b]"},
		{"consumers|--timeout|1d", "timeout", "24h0m0s"},
		{"consumers|--timeout|1d|--timeout|24h", "timeout", "24h0m0s"},
		{"consumers|-l|a=1|-l|b=2", "selector", "a=1,b=2"},
		{"consumers|-n| shop ", "namespace", "shop"},
	} {
		command, err := parse(t, strings.Split(test.line, "|")...)
		if got := command.Flag(test.flag).Value.String(); err != nil || got != test.want {
			t.Errorf("%q gave %q, %v; want %q", test.line, got, err, test.want)
		}
	}
	for line, want := range map[string]string{
		"controller|--ignore-namespaces|[a b]": "cannot be the name of a namespace",
		"controller|--ignore-namespaces| , ":   "it is empty",
		"controller|-n|a|-n|b":                 "already given",
		"consumers|--timeout|10":               "a number and a unit",
		"sync|--post|--restart":                "the value is missing",
		"rotate|--yes=false|--yes":             "already given",
	} {
		if _, err := parse(t, strings.Split(line, "|")...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", line, err, want)
		}
	}
}

func TestNoFlagTakesAnEmptyValue(t *testing.T) {
	for _, command := range NewRoot().Commands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if _, err := parse(t, command.Name(), "--"+flag.Name+"= "); !errors.Is(err, flagcheck.ErrEmpty) {
				t.Errorf("%s --%s: got %v", command.Name(), flag.Name, err)
			}
		})
	}
}

// Two values must be refused, reported, or give something other than the later one alone.
func TestNoRepeatedFlagIsDroppedInSilence(t *testing.T) {
	pairs := [][2]string{{"true", "false"}, {"1", "2"}, {"48h", "72h"}, {"a=b", "c=d"}}
	tried := 0
	for _, command := range NewRoot().Commands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			for _, pair := range pairs {
				first, second := "--"+flag.Name+"="+pair[0], "--"+flag.Name+"="+pair[1]
				if flag.Value.Type() == "names" { // a list of names shows only its last part
					continue
				}
				alone, err := parse(t, command.Name(), second)
				if err != nil {
					continue
				}
				tried++
				both, err := parse(t, command.Name(), first, second)
				if err == nil && len(flagcheck.Overridden(both)) == 0 && both.Flag(flag.Name).Value.String() == alone.Flag(flag.Name).Value.String() {
					t.Errorf("%s %s %s drops the first", command.Name(), first, second)
				}
				if testing.Short() {
					break // one pair for each flag
				}
			}
		})
	}
	if tried < 100 {
		t.Errorf("only %d pairs were tried", tried)
	}
}
