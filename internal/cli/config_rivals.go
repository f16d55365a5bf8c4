package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"rotator/internal/cli/config"
	"rotator/pkg/phases"
)

// A file serves the nightly job and the run by hand alike. These rules keep what it says for the one from refusing the other.
var (
	// rivals contradict each other, so one on the command line displaces the other in the file.
	rivals = [][2]string{{"phase", "until"}, {"yes", "dry-run"}, {"id", "when-due"}, {"keypair", "when-due"}}
	// patient flags would hold up an emergency.
	patient = []string{"window", "soak", "when-due", "hold-group", "instance-group"}
	// serves names the switch without which a flag does nothing, in a command that has that switch.
	serves = map[string]string{"max-age": "when-due", "fail-within": "when-due"}
)

func isEmergency(flag *pflag.Flag) bool {
	return flag.Name == "strategy" && strings.EqualFold(flag.Value.String(), string(phases.Emergency)) || flag.Name == "escalate" && isOn(flag)
}

func isOn(flag *pflag.Flag) bool { return flag.Changed && flag.Value.String() != "false" }

// isDisplaced reports whether the command line, which is all that flags hold so far, rules a setting out.
func isDisplaced(flags *pflag.FlagSet, s config.Setting) (displaced bool) {
	flags.Visit(func(typed *pflag.Flag) {
		areRivals := slices.Contains(rivals, [2]string{typed.Name, s.Flag}) || slices.Contains(rivals, [2]string{s.Flag, typed.Name})
		displaced = displaced || typed.Name == s.Flag || areRivals && isOn(typed) || isEmergency(typed) && slices.Contains(patient, s.Flag)
	})
	return displaced
}

// isIdle reports whether a setting serves a switch that neither the command line nor the other settings turn on.
func isIdle(flags *pflag.FlagSet, s config.Setting, all []config.Setting) bool {
	served := flags.Lookup(serves[s.Flag])
	return served != nil && !isOn(served) && !slices.ContainsFunc(all, func(other config.Setting) bool {
		on, _ := other.Truth()
		return other.Flag == served.Name && on
	})
}
