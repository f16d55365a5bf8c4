package workloads

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload/controller"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/post"
	"rotator/internal/reload/workload"
	"rotator/internal/words"
)

const webhookURLVariable = "ROTATOR_WEBHOOK_URL"

// renamable are Reloader's flags for the names of its annotations.
var renamable = []struct{ flag, usual string }{
	{"auto-annotation", peer.Auto},
	{"secret-auto-annotation", peer.AutoOf(consumers.Secret)},
	{"configmap-auto-annotation", peer.AutoOf(consumers.ConfigMap)},
	{"secret-annotation", peer.ReloadOf(consumers.Secret)},
	{"configmap-annotation", peer.ReloadOf(consumers.ConfigMap)},
	{"auto-search-annotation", peer.Search},
	{"search-match-annotation", peer.Match},
	{"ignore-annotation", peer.Ignore},
	{"pause-deployment-annotation", peer.PausePeriod},
	{"pause-deployment-time-annotation", peer.PausedAt},
}

// peerFlags are the options that come from Reloader and Wave, under their names.
type peerFlags struct {
	types, ignoredTypes []string
	argo                bool
	ignoredResources    []string
	webhookURL          string
}

func (p *peerFlags) add(command *cobra.Command, o *controller.Options) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringSliceVar(&p.types, "workload-types", nil, "also act on these `kinds`: cronjobs, jobs, rollouts, deploymentconfigs")
	flags.BoolVar(&p.argo, "is-Argo-Rollouts", false, "the same as --workload-types rollouts")
	flags.StringSliceVar(&p.ignoredTypes, "ignored-workload-types", nil, "neither act on nor warn of these `kinds`")
	flags.BoolVar(&o.Defaults.CSI, "enable-csi-integration", false, "follow the Secrets Store CSI driver's rotations")
	flags.BoolVar(&o.Defaults.OnCreate, "reload-on-create", false, "act when a listed object appears")
	flags.BoolVar(&o.Defaults.OnDelete, "reload-on-delete", false, "act when a listed object is deleted")
	flags.Var(reloaderSelector{selector(&o.ObjectSelector)}, "resource-label-selector", "only Secrets and ConfigMaps with these labels count")
	flags.StringSliceVar(&p.ignoredResources, "resources-to-ignore", nil, "never read this `kind`: secrets or configmaps")
	flags.StringVar(&p.webhookURL, "webhook-url", "", "POST each change to this `URL`, and restart nothing; else $"+webhookURLVariable)
	flags.BoolVar(&o.Defaults.Wave, "wave", false, "honour Wave's annotations")
	flags.StringSliceVar(&o.Defaults.CrossNamespace, "cross-namespace-sources", nil, "`namespaces` whose objects any workload may follow, or *")
	for _, annotation := range renamable {
		flags.String(annotation.flag, "", "read this `name` in place of "+annotation.usual)
	}
	flags.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{"section": {"From Reloader and Wave"}} })
	command.Flags().AddFlagSet(flags)
}

func (p *peerFlags) apply(command *cobra.Command, o *controller.Options) (err error) {
	if o.Kinds, err = optionalKinds(p.types); err != nil {
		return err
	}
	if p.argo {
		o.Kinds = append(o.Kinds, kinds.Rollout)
	}
	if o.IgnoreKinds, err = optionalKinds(p.ignoredTypes); err != nil {
		return err
	}
	for _, typed := range p.ignoredResources {
		kind, err := choosePlural("kind of object", typed, policy.Kinds)
		if err != nil {
			return err
		}
		if o.Defaults.IgnoredKind != "" && o.Defaults.IgnoredKind != kind {
			return misuse(command, "--resources-to-ignore takes secrets or configmaps, but not both")
		}
		o.Defaults.IgnoredKind = kind
	}
	for _, namespace := range o.Defaults.CrossNamespace {
		switch {
		case namespace == "*" && len(o.Namespaces) > 0:
			return misuse(command, "--cross-namespace-sources must name each namespace when the controller watches only some")
		case namespace != "*" && len(validation.IsDNS1123Label(namespace)) > 0:
			return misuse(command, "--cross-namespace-sources: %q cannot be the name of a namespace", namespace)
		case !o.Defaults.Wave:
			return misuse(command, "--cross-namespace-sources needs --wave, since only Wave's annotations name other namespaces")
		}
	}
	if o.Defaults.Renamed, err = renames(command); err != nil {
		return err
	}
	if address := cmp.Or(p.webhookURL, os.Getenv(webhookURLVariable)); address != "" {
		if o.Webhook, err = post.NewOutbox("webhook", address, ""); err != nil {
			return misuse(command, "cannot use --webhook-url or $%s: %w", webhookURLVariable, err)
		}
	}
	o.Alerts, err = post.AlertsFrom(os.Getenv)
	return err
}

func renames(command *cobra.Command) (peer.Renames, error) {
	renamed := peer.Renames{}
	for _, annotation := range renamable {
		name := command.Flag(annotation.flag).Value.String()
		if name == "" || name == annotation.usual {
			continue
		}
		if len(validation.IsQualifiedName(strings.ToLower(name))) > 0 {
			return nil, misuse(command, "--%s: %q cannot be the name of an annotation", annotation.flag, name)
		}
		renamed[annotation.usual] = name
	}
	return renamed, nil
}

func optionalKinds(typed []string) ([]kinds.Kind, error) {
	chosen := make([]kinds.Kind, len(typed))
	for i := range typed {
		var err error
		if chosen[i], err = choosePlural("workload type", typed[i], workload.Optional); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

func choosePlural[Kind interface{ Plural() string }](what, typed string, kinds []Kind) (kind Kind, err error) {
	plurals := words.Map(kinds, Kind.Plural)
	plural, err := words.Choose(what, typed, plurals)
	if err != nil {
		return kind, err
	}
	return kinds[slices.Index(plurals, plural)], nil
}

// reloaderSelector also takes Reloader's key:value, and key:* or key=* for any value.
type reloaderSelector struct{ selectorFlag }

var anyValue = regexp.MustCompile(`\s*[:=]\s*\*`)

func (f reloaderSelector) Set(typed string) error {
	return f.selectorFlag.Set(strings.ReplaceAll(anyValue.ReplaceAllString(typed, ""), ":", "="))
}
