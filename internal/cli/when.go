package cli

import (
	"context"

	"github.com/spf13/cobra"

	"rotator/internal/fault"
	"rotator/internal/inspect"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/window"
	"rotator/pkg/phases"
)

const whenSection = "When and where"

// dueFlags are those of --when-due.
type dueFlags struct {
	whenDue bool
	limits  inspect.Limits
}

// addWhenFlags is for rotate alone: a rollback waits for no window.
func (f *runFlags) addWhenFlags(command *cobra.Command) {
	flags, options := command.Flags(), &f.options
	inSection(command, whenSection, func() {
		flags.Var(windows(&options.Windows), "window", "begin only what will end within these hours, such as 'Mon-Fri 01:00-05:00 Europe/Berlin'; may be repeated (default: any time)")
		flags.Var(parsed(&options.Soak, "duration", parseDuration), "soak", "the least time between the end of reissue and distrust")
		flags.BoolVar(&f.due.whenDue, "when-due", false, "start and name a rotation only if a limit is exceeded; otherwise resume one, or do nothing")
		flags.Var(parsed(&f.due.limits.MaxAge, "duration", parseAge), "max-age", "with --when-due: a credential that is older than this is due")
		flags.Var(parsed(&f.due.limits.FailWithin, "duration", parseAge), "fail-within", "with --when-due: a key or a machine's certificate that expires within this time is due")
	})
}

func (f *runFlags) addGroupFlags(command *cobra.Command) {
	inSection(command, whenSection, func() {
		command.Flags().Var(names(&f.options.HoldGroups), "hold-group", "leave these instance groups and their pods as they are, roll the rest, and exit with 5")
		command.Flags().Var(names(&f.options.OnlyGroups), "instance-group", "hold back every instance group but these, masters' included")
	})
}

func windows(into *window.Set) *value {
	return &value{kind: "hours", repeats: true, set: func(typed string) error {
		w, err := window.Parse(typed)
		*into = append(*into, w)
		return err
	}}
}

func (d dueFlags) contradiction(options rotation.Options) error {
	hasLimit := d.limits != inspect.Limits{}
	switch {
	case !d.whenDue && hasLimit:
		return fault.Usage.Errorf("--max-age and --fail-within do nothing without --when-due").WithHint("add --when-due to rotate only when one of them is exceeded")
	case !d.whenDue:
		return nil
	case !hasLimit:
		return fault.Usage.Errorf("--when-due needs --max-age or --fail-within").WithHint("say what is due, as in --max-age 365d --fail-within 90d")
	case options.ID != "":
		return fault.Usage.Errorf("--when-due and --id contradict each other").WithHint("--when-due names each rotation itself")
	case options.Strategy == phases.Emergency || options.Escalate:
		return fault.Usage.Errorf("--when-due never starts an emergency").WithHint("leave --when-due out to start one now")
	case len(options.OwnKeys) > 0:
		return fault.Usage.Errorf("--when-due and --keypair contradict each other").WithHint("each rotation needs a new keypair, so start it by hand")
	}
	return nil
}

// apply gives a run what it needs to tell whether it is due.
func (d dueFlags) apply(edges *rotation.Edges, options *rotation.Options) {
	if cluster, machines := edges.Cluster, edges.Cloud; d.whenDue {
		options.WhenDue = d.limits
		edges.Lifetimes = func(ctx context.Context) ([]report.Lifetime, error) { return inspect.Lifetimes(ctx, cluster, machines) }
	}
}
