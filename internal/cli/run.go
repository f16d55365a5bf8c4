package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"rotator/internal/auditlog"
	"rotator/internal/cli/exitcode"
	"rotator/internal/fault"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/text"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

// runFlags are those that rotate and rollback share.
type runFlags struct {
	*clusterFlags
	options      rotation.Options
	notices      notifyFlags
	yes, dryRun  bool
	timeout      time.Duration
	applyCommand string
	hook         string
	due          dueFlags
	auditLogs    auditlog.Logs
}

func (f *runFlags) attach(command *cobra.Command, phaseNames []phases.Name) {
	flags, options := command.Flags(), &f.options
	inSection(command, "Running", func() {
		flags.BoolVarP(&f.yes, "yes", "y", false, "make the changes")
		flags.BoolVar(&f.dryRun, "dry-run", false, "print the plan and change nothing, as without --yes")
		flags.Var(word(&options.Phase, "phase"), "phase", "run this phase alone; those before it must be done")
		flags.Var(word(&options.Until, "phase"), "until", "stop after this phase")
		flags.Var(word(&options.PlanID, "id"), "plan-id", "refuse unless the plan is the one that a dry run printed with this ID")
		flags.Var(parsed(&options.Approval, "id", intent.ParseApproval), "approval", "refuse unless the plan, the pace and the overrides are those of the dry run that printed this approval")
		flags.Var(parsed(&f.timeout, "duration", parseLimit), "timeout", "pause at the first safe point after this long, with exit code 5 (default: never)")
		flags.BoolVar(&options.Strict, "strict", false, "refuse, before any write, for every finding that no override accepts")
		flags.BoolVar(&options.TakeOver, "take-over", false, "end the lease of another run, which then stops")
		flags.Var(word(&f.hook, "command"), "hook", "a shell command to run after each phase and after token Secrets are reissued; ROTATOR_* variables describe the event")
		flags.Var(word(&f.applyCommand, "command"), "apply-command", "a shell command to run in place of 'kops update cluster --yes', as for Terraform")
		flags.Var(parsed(&options.STSRole, "arn", parseRole), "sts-role", "an IAM role with which to prove that STS accepts the new service-account key")
		flags.Var(parsed(&options.STSServiceAccount, "ns/name", parseServiceAccount), "sts-service-account", "a service account that this role trusts (default default/default)")
	})
	f.addGroupFlags(command)
	inSection(command, "Pace", func() {
		flags.Var(optional(&options.MasterInterval, "duration", parseDuration), "master-interval", "the least time between two masters (default 0; emergency 10s)")
		flags.Var(optional(&options.NodeInterval, "duration", parseDuration), "node-interval", "the least time between two nodes or batches (default 0; emergency 2m)")
		flags.Var(optional(&options.MaxSurge, "n|n%", parseBudget), "max-surge", "how many extra nodes may run (default 20%)")
		flags.Var(optional(&options.MaxUnavailable, "n|n%", parseBudget), "max-unavailable", "how many nodes may be missing (default 0; emergency 10%)")
		flags.Var(parsed(&options.WaitTimeout, "duration", parseLimit), "wait-timeout", "stop when nothing has advanced for this long (default 15m)")
		flags.Var(optional(&options.WaitForJobs, "duration", parseDuration), "wait-for-jobs", "stop when running Jobs have kept a drain or a gate waiting this long (default: --wait-timeout for a drain, 0 for a gate)")
		flags.Var(optional(&options.BalancerDelay, "duration", parseDuration), "balancer-delay", "how long a Service's load balancer takes to let go of a node, or to use a new one (default 30s)")
		flags.Var(parsed(&options.BootTime, "duration", parseLimit), "boot-time", "how long a machine takes to join, for the estimate and for what fits a --window (default 3m)")
	})
	inSection(command, overrideSection, func() {
		overrides := &options.Overrides
		flags.BoolVar(&overrides.ApplyPendingChanges, "apply-pending-changes", false, "let kOps changes that are pending, or applied but never rolled, go out along with the keys, and list them")
		overrideFlag(command, "force-pods", &overrides.ForcePods, &overrides.Named.Pods, namespaced, "evict bare pods and running Jobs, which are then lost")
		overrideFlag(command, "abandon-nodes", &overrides.AbandonNodes, &overrides.Named.Nodes, "NODE", "lock out Nodes that belong to no group or NodePool")
		overrideFlag(command, "abandon-copies", &overrides.AbandonCopies, &overrides.Named.Copies, "[KIND/]NAMESPACE/NAME", "let copies of old credentials in Secrets, ConfigMaps and CA bundles stop working")
		overrideFlag(command, "revoke-external-tokens", &overrides.RevokeExternalTokens, &overrides.Named.Tokens, namespaced, "revoke token Secrets that seem to be used from outside the cluster")
		overrideFlag(command, "allow-disruption", &overrides.AllowDisruption, &overrides.Named.Workloads, namespaced, "go on although nodes or workloads are unwell, and keep no budget but PodDisruptionBudgets")
		flags.BoolVar(&overrides.KeepPublishedKeys, "keep-published-keys", false, "finish although kOps' discovery service still publishes the old service-account key")
		overrideFlag(command, "allow-unproven-servers", &overrides.AllowUnprovenServers, &overrides.Named.Servers, "INSTANCE", "go on although an API server could not be probed")
	})
	f.notices.attach(command)
	f.clusterFlags = addClusterFlags(command)
	f.addOutputFlag(command)
	inSection(command, "Cluster", func() {
		flags.Var(parsed(&f.target.KopsPath, "path", parsePath), "kops", "the kops binary, of the version that last updated the cluster (default: kops on PATH)")
	})
	completeWith(command, "phase", phaseNames)
	completeWith(command, "until", phaseNames)
	command.Args, command.ValidArgsFunction = noLooseNames, cobra.NoFileCompletions
	command.RunE = func(command *cobra.Command, _ []string) error { return f.run(command) }
}

func (f *runFlags) contradiction() error {
	switch {
	case f.yes && f.dryRun:
		return fault.Usage.Errorf("--yes and --dry-run contradict each other").WithHint("leave --yes out to see the plan")
	case f.options.Phase != "" && f.options.Until != "":
		return fault.Usage.Errorf("--phase and --until contradict each other").WithHint("--phase runs one phase, and --until all phases up to one")
	case f.options.STSRole == "" && f.options.STSServiceAccount.Name != "":
		return fault.Usage.Errorf("--sts-service-account does nothing without --sts-role").WithHint("name the role that trusts it")
	}
	return f.due.contradiction(f.options)
}

func (f *runFlags) run(command *cobra.Command) error {
	if err := cmp.Or(f.contradiction(), checkAuditFlags(f.auditLogs)); err != nil {
		return err
	}
	f.options.Who, f.options.Version, f.options.ExitCode = who(), version(), exitcode.Of
	f.target.WaitTimeout = cmp.Or(f.options.WaitTimeout, intent.DefaultWaitTimeout)
	witness, err := f.witness(command)
	if err != nil {
		return err
	}
	signalled, stop := outliveTerminal(command.Context())
	defer stop()
	ctx := signalled
	if f.timeout > 0 {
		var cancel func()
		ctx, f.options.Timeout, cancel = wait.WithTimeout(ctx, f.timeout,
			fault.Paused.Errorf("paused after %s, as --timeout asked", text.Span(f.timeout)).WithHint(resumeHint))
		defer cancel()
	}

	var result report.Document
	err = f.printResult(ctx, command, func(s session) (_ report.Document, err error) {
		result, err = f.previewOrExecute(ctx, witness.follow(ctx, s))
		if status, isStatus := result.(report.Status); isStatus && f.output == report.Table {
			return status.Brief(), err
		}
		return result, err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	witness.end(signalled, command, result, err)
	return err
}

func (f *runFlags) previewOrExecute(ctx context.Context, s session) (report.Document, error) {
	if f.applyCommand != "" {
		s.edges.Apply = s.applyWith(f.applyCommand)
	}
	if f.hook != "" {
		s.edges.Hook = s.hookWith(f.hook)
	}
	f.due.apply(&s.edges, &f.options)
	s.edges.AuditLogs = f.auditLogs
	run, err := rotation.Prepare(ctx, s.edges, f.options)
	if err != nil {
		return nil, err
	}
	if !f.yes {
		return run.Preview(ctx)
	}
	stopWatching := context.AfterFunc(ctx, func() {
		time.Sleep(time.Second) // most stops are over by then, and a closed display shows nothing
		s.display.Warn("stopping; an update of the cluster that has begun runs to its end first")
	})
	defer stopWatching()
	f.options.Timeout.OnOverrun(func(reason string) { s.display.Warn("going on past --timeout to a safe point, because " + reason) })
	return run.Execute(ctx)
}
