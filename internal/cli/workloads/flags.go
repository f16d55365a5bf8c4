// Package workloads defines the commands that deliver Secrets and ConfigMaps to pods.
package workloads

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
	"rotator/internal/kubeconfig"
	"rotator/internal/words"
)

// kubeFlags are kubectl's ways to find a cluster and its credentials.
type kubeFlags struct {
	path      string
	overrides clientcmd.ConfigOverrides
	hidden    []string // the names of the rarer flags, such as --as and --server
}

func (k *kubeFlags) add(command *cobra.Command) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&k.path, "kubeconfig", "", "the kubeconfig file; else $KUBECONFIG, ~/.kube/config or the pod's own account")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description = "the namespace; else that of the context, or of the pod"
	names.CurrentContext.Description = "the kubeconfig's context; else the current one"
	clientcmd.BindOverrideFlags(&k.overrides, flags, names)
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != "kubeconfig" && flag.Name != "context" && flag.Name != "namespace"
		if flag.Hidden {
			k.hidden = append(k.hidden, flag.Name)
		}
		flag.Annotations = map[string][]string{"section": {"Kubernetes (--as, --token, --server and kubectl's other such flags work too)"}}
		flagcheck.NeverOverride(flag)
	})
	command.Flags().AddFlagSet(flags)
}

// load returns the client's configuration and the namespace.
func (k *kubeFlags) load() (*rest.Config, string, error) {
	config, namespace, err := kubeconfig.Client(k.path, &k.overrides)
	if err != nil {
		return nil, "", err
	}
	// The API server's own fairness paces requests better than a client can.
	const unlimited = -1
	config.QPS, config.UserAgent = unlimited, "rotator"
	return config, namespace, nil
}

// selectorFlag is a label selector that is checked as it is read.
type selectorFlag struct{ into *labels.Selector }

func selector(into *labels.Selector) selectorFlag {
	*into = labels.Everything()
	return selectorFlag{into}
}

func (f selectorFlag) Type() string   { return "labels" }
func (f selectorFlag) String() string { return (*f.into).String() }

func (f selectorFlag) Set(typed string) error {
	parsed, err := labels.Parse(typed)
	if err != nil {
		return fmt.Errorf("give a label selector, such as team=shop: %w", err)
	}
	*f.into = parsed
	return nil
}

// narrowingSelector may be given several times, and then all must match.
type narrowingSelector struct{ selectorFlag }

func (f narrowingSelector) Repeats() {}

func (f narrowingSelector) Set(typed string) error {
	earlier, _ := (*f.into).Requirements()
	if err := f.selectorFlag.Set(typed); err != nil {
		return err
	}
	*f.into = (*f.into).Add(earlier...)
	return nil
}

// logFlag chooses how a long-running command logs.
type logFlag struct{ format string }

func (l *logFlag) add(command *cobra.Command) {
	command.Flags().StringVar(&l.format, "log-format", "plain", "the `format` of the log: plain or json")
}

// open also takes over client-go's log, where watch failures appear.
func (l *logFlag) open(command *cobra.Command) (*slog.Logger, error) {
	format, err := words.Choose("log format", l.format, []string{"plain", "json"})
	if err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{ReplaceAttr: withoutPluginOutput}
	log := slog.New(slog.NewTextHandler(command.ErrOrStderr(), options))
	if format == "json" {
		log = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), options))
	}
	klog.SetSlogLogger(log)
	for _, name := range flagcheck.Overridden(command) {
		log.Warn("a flag was given twice, and the later value counts", "flag", "--"+name)
	}
	return log, nil
}

// withoutPluginOutput is for the one failure of a credential plugin that client-go logs and does not return.
func withoutPluginOutput(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == slog.MessageKey {
		attribute.Value = slog.StringValue(kubeconfig.WithoutPluginOutput(attribute.Value.String()))
	}
	return attribute
}

func misuse(command *cobra.Command, format string, args ...any) error {
	return fault.Usage.Errorf(format, args...).WithHint("see `%s --help`", command.CommandPath())
}
