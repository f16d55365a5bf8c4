package workloads

import (
	"cmp"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"rotator/internal/reload/controller"
)

// gcPercent trades a little CPU for memory: values stream through, and only their digests stay.
const gcPercent = 30

type controllerCommand struct {
	options   controller.Options
	snapshots bool
	logLevel  string
	peers     peerFlags
	kube      kubeFlags
	log       logFlag
}

// NewController returns `rotator controller`.
func NewController() *cobra.Command {
	c := &controllerCommand{}
	command := &cobra.Command{
		Use:   "controller",
		Short: "Deliver changed Secrets and ConfigMaps to the workloads that use them",
		Long: `Deliver changed Secrets and ConfigMaps to the workloads that use the changed keys.

It acts on Deployments, StatefulSets and DaemonSets that are annotated with
rotator/on-change (restart, evict, notify or none), or for Reloader. Flags add
other kinds, and Wave's annotations. It runs until it is stopped, usually from
the Helm chart. With ALERT_ON_RELOAD=true it reports each delivery to the chat
at ALERT_WEBHOOK_URL, whose kind is ALERT_SINK: slack, teams, gchat or raw.`,
		Example: `  rotator controller --leader-elect
  rotator controller --namespaces shop,billing --max-rollouts 3
  kubectl annotate deployment api rotator/on-change=restart`,
		RunE: c.run,
	}
	flags, o := command.Flags(), &c.options
	flags.SortFlags = false
	flags.StringSliceVar(&o.Namespaces, "namespaces", nil, "only these `names` of namespaces; else that of --namespace, or all")
	flags.StringSliceVar(&o.IgnoreNamespaces, "ignore-namespaces", nil, "never these `names` of namespaces")
	flags.Var(reloaderSelector{selector(&o.NamespaceSelector)}, "namespace-selector", "only namespaces with these labels")
	flags.VarP(selector(&o.Selector), "selector", "l", "only workloads with these labels")
	flags.BoolVar(&o.Defaults.All, "all", false, "treat a workload with no annotation as rotator/on-change=restart")
	flags.BoolVar(&o.Defaults.WholeObject, "whole-object", false, "act when any key of a used object changes, as Reloader does")
	flags.DurationVar(&o.Defaults.Debounce, "debounce", 500*time.Millisecond, "how long edits must pause before a delivery")
	flags.IntVar(&o.MaxRollouts, "max-rollouts", 50, "the most rollouts in flight, as a `number`; 0 for no cap")
	flags.DurationVar(&o.RolloutTimeout, "rollout-timeout", 15*time.Minute, "when a rollout counts as stalled, and frees its place")
	flags.BoolVar(&o.Canary, "canary", false, "give a change to one workload first, and hold the rest unless it becomes ready")
	flags.BoolVar(&c.snapshots, "snapshots", true, "honour rotator/snapshot")
	flags.DurationVar(&o.CollectEvery, "collect-every", 5*time.Minute, "how often to look for unused snapshots")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "act only while this replica holds the lease")
	flags.StringVar(&o.LeaseNamespace, "lease-namespace", "", "the lease's `namespace`; else the context's or the pod's")
	flags.StringVar(&o.LeaseName, "lease-name", "rotator", "the lease's `name`")
	flags.DurationVar(&o.LeaseDuration, "lease-duration", 15*time.Second, "how long a dead leader holds the lease")
	flags.StringVar(&o.MetricsAddress, "metrics-address", "127.0.0.1:8080", "the `address` of /metrics; 0 for none")
	flags.StringVar(&o.HealthAddress, "health-address", "127.0.0.1:8081", "the `address` of /healthz and /readyz; 0 for none")
	flags.StringVar(&o.WebhookAddress, "webhook-address", controller.Off, "the `address` of the webhook that pins snapshots; 0 for none")
	flags.StringVar(&o.WebhookCertDir, "webhook-cert-dir", "", "the `directory` with the webhook's tls.crt and tls.key")
	flags.StringVar(&c.logLevel, "log-level", "info", "the least `level` to log: debug, info, warning or error")
	c.log.add(command)
	c.peers.add(command, o)
	c.kube.add(command)
	return command
}

func (c *controllerCommand) run(command *cobra.Command, _ []string) error {
	o := c.options
	switch {
	case o.Defaults.Debounce < 0 || o.MaxRollouts < 0:
		return misuse(command, "--debounce and --max-rollouts cannot be negative")
	case min(o.RolloutTimeout, o.CollectEvery, o.LeaseDuration) < time.Second:
		return misuse(command, "--rollout-timeout, --collect-every and --lease-duration must be at least 1s")
	case o.WebhookAddress != controller.Off && o.WebhookCertDir == "":
		return misuse(command, "--webhook-address needs --webhook-cert-dir")
	case command.Flags().Changed("namespaces") && len(o.Namespaces) == 0:
		return misuse(command, "--namespaces is empty; leave it out to watch every namespace")
	}
	log, err := c.log.open(command)
	if err != nil {
		return err
	}
	if log, err = atLevel(log, c.logLevel); err != nil {
		return err
	}
	klog.SetSlogLogger(log)
	if given := c.kube.overrides.Context.Namespace; len(o.Namespaces) == 0 && given != "" {
		o.Namespaces = []string{given}
	}
	if err := c.peers.apply(command, &o); err != nil {
		return err
	}
	config, namespace, err := c.kube.load()
	if err != nil {
		return err
	}
	o.LeaseNamespace = cmp.Or(o.LeaseNamespace, namespace)
	o.Defaults.NoSnapshots = !c.snapshots
	logger := logr.FromSlogHandler(log.Handler())
	ctrllog.SetLogger(logger)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	return controller.Run(command.Context(), config, o, logger)
}
