package workloads

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"rotator/internal/consumers"
	"rotator/internal/fault"
	"rotator/internal/reload/survey"
	"rotator/internal/reload/workload"
	"rotator/internal/report"
	"rotator/internal/words"
)

// Credentials answers `rotator consumers NAME` for a cluster credential.
type Credentials interface {
	AddFlags(command *cobra.Command)
	// Consumers may return a result beside an error. One that is not Empty is printed.
	Consumers(command *cobra.Command, query Query) (report.Consumers, error)
}

// The flags that Credentials adds for an audit log, with which no credential need be named.
const (
	AuditLogFlag    = "audit-log"
	AuditWindowFlag = "audit-window"
)

// Query is what was asked about a cluster credential.
type Query struct {
	Credential          string // "" asks only who calls in the audit log
	Kubeconfig, Context string
	Restart, Yes        bool
	Timeout             time.Duration
}

type consumersCommand struct {
	credentials  Credentials
	kube         kubeFlags
	selector     labels.Selector
	output       string
	restart, yes bool
	pace         survey.Pace
}

// NewConsumers returns `rotator consumers`. With nil, it knows only Secrets and ConfigMaps.
func NewConsumers(credentials Credentials) *cobra.Command {
	c := &consumersCommand{credentials: credentials}
	command := &cobra.Command{
		Use:   "consumers secret/NAME[/KEY] | configmap/NAME[/KEY] | CREDENTIAL",
		Short: "List who uses a Secret, a ConfigMap or a credential, and who is stale",
		Long: `List who uses a Secret, a ConfigMap or a cluster credential, how, and who is stale.

With --restart --yes it restarts the workloads that are not known to be current,
waits for them, and records what it delivered, so a second run restarts nothing.
For Secrets and ConfigMaps it needs kubectl's credentials, and neither kOps nor
the controller.

For a cluster credential it also lists what is yours to replace: token Secrets
that are used from outside, copies, and the kubeconfigs that rotator printed.
With --audit-log it names who still calls with an old credential, as far as that
log can tell, and then needs no argument.`,
		Example: `  rotator consumers secret/db -n shop
  rotator consumers secret/db/password -n shop --restart         # what would restart
  rotator consumers secret/db/password -n shop --restart --yes
  rotator consumers kubernetes-ca -o json
  rotator consumers --audit-log audit.log.gz`,
		Args: func(command *cobra.Command, args []string) error {
			switch readsLog := command.Flags().Changed(AuditLogFlag); {
			case readsLog && len(args) > 1:
				return misuse(command, "name at most one credential, and give each log an --audit-log of its own")
			case readsLog && len(args) == 0 && !c.restart:
			case len(args) != 1 || args[0] == "":
				return misuse(command, "name one Secret, ConfigMap or credential, such as secret/db")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions([]string{"secret/", "configmap/"}, cobra.ShellCompDirectiveNoSpace|cobra.ShellCompDirectiveNoFileComp),
		RunE:              c.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&c.restart, "restart", false, "restart the consumers that are not known to be current")
	flags.BoolVarP(&c.yes, "yes", "y", false, "really restart them")
	flags.VarP(narrowingSelector{selector(&c.selector)}, "selector", "l", "only workloads and pods with these labels")
	flags.IntVar(&c.pace.MaxRollouts, "max-rollouts", 10, "restart this `number` of workloads at a time")
	flags.DurationVar(&c.pace.Timeout, "timeout", 10*time.Minute, "how long to wait for each workload")
	flags.StringVarP(&c.output, "output", "o", string(report.Table), "the `format` of the result: table, json or markdown")
	c.kube.add(command)
	if credentials != nil {
		credentials.AddFlags(command)
	}
	return command
}

func (c *consumersCommand) run(command *cobra.Command, args []string) error {
	format, err := words.Choose("format", c.output, []report.Format{report.Table, report.JSON, report.Markdown})
	switch {
	case err != nil:
		return err
	case c.yes && !c.restart:
		return misuse(command, "--yes does nothing without --restart")
	case c.pace.MaxRollouts < 1 || c.pace.Timeout <= 0:
		return misuse(command, "--max-rollouts and --timeout must be more than 0")
	}

	var result report.Consumers
	switch {
	case len(args) == 0:
		result, err = c.ofCredential(command, "")
	case c.credentials != nil && !strings.Contains(args[0], "/"):
		result, err = c.ofCredential(command, args[0])
	default:
		result, err = c.ofObject(command, args[0])
	}
	if result.Empty() {
		return err
	}
	return errors.Join(err, report.Write(command.OutOrStdout(), format, result))
}

func (c *consumersCommand) ofCredential(command *cobra.Command, credential string) (report.Consumers, error) {
	// Passing these over would restart more than was asked for, or on another cluster, or as someone else.
	for _, flag := range append([]string{"namespace", "selector", "max-rollouts"}, c.kube.hidden...) {
		if command.Flags().Changed(flag) {
			return report.Consumers{}, fault.Usage.Errorf("--%s does not apply to a cluster credential", flag).
				WithHint("for a Secret, write secret/%s", cmp.Or(credential, "NAME"))
		}
	}
	return c.credentials.Consumers(command, Query{
		Credential: credential, Kubeconfig: c.kube.path, Context: c.kube.overrides.CurrentContext,
		Restart: c.restart, Yes: c.yes, Timeout: c.pace.Timeout,
	})
}

func (c *consumersCommand) ofObject(command *cobra.Command, typed string) (result report.Consumers, err error) {
	if command.Flags().Changed(AuditLogFlag) || command.Flags().Changed(AuditWindowFlag) {
		return result, misuse(command, "an audit log shows who uses a cluster credential, and not who uses %s", typed)
	}
	subject, err := consumers.ParseRef(typed)
	if err != nil {
		return result, misuse(command, "%w", err)
	}
	config, namespace, err := c.kube.load()
	if err != nil {
		return result, err
	}
	ctrllog.SetLogger(logr.Discard())
	api, err := client.New(config, client.Options{})
	if err != nil {
		return result, err
	}
	evictor, err := workload.NewEvictor(config, api)
	if err != nil {
		return result, err
	}
	found := &survey.Survey{API: api, Evictor: evictor, Namespace: namespace, Subject: subject, Selector: c.selector}
	if err := found.Find(command.Context()); err != nil {
		return result, fault.Failed.Errorf("%w", err).WithHint("check that `kubectl get deployments -n %s` works with the same flags", namespace)
	}
	if c.restart {
		err = c.restartStale(command, found)
	}
	result = report.NewConsumers(config.Host, subject.String())
	result.Namespace, result.Consumers, result.Notes = namespace, found.Consumers, found.Notes
	return result, err
}

func (c *consumersCommand) restartStale(command *cobra.Command, found *survey.Survey) error {
	planned, err := found.PlanRestart()
	if err != nil || !c.yes {
		if planned > 0 {
			found.Notes = append(found.Notes, fmt.Sprintf("Nothing has changed. Add --yes to restart %s.", words.Count(planned, "workload")))
		}
		return err
	}
	var mutex sync.Mutex
	c.pace.Say = func(message string) {
		mutex.Lock()
		defer mutex.Unlock()
		command.PrintErrln(message)
	}
	return found.Restart(command.Context(), c.pace)
}
