package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/text"
	"rotator/internal/words"
)

// The Secrets that the operator is asked to make, for URLs that are not printed.
const (
	postSecret   = "rotator-post"
	alertsSecret = "rotator-alerts"
)

var logLevels = map[string]string{
	"trace": "debug", "debug": "debug", "warn": "warning", "warning": "warning", "error": "error", "fatal": "error", "panic": "error",
}

// reloaderFlags are those of Reloader v1.4.21.
type reloaderFlags struct {
	all, csi, syncAfterRestart, pprof bool
	rollouts, onCreate, onDelete      string // only "true" counts
	logFormat, logLevel, webhookURL   string
	namespaces, ignoredNamespaces     []string
	ignoredKinds, ignoredTypes        []string
	namespaceSelector, objectSelector []string
}

func (f *reloaderFlags) define() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for name, into := range map[string]*bool{
		"auto-reload-all": &f.all, "enable-csi-integration": &f.csi, "sync-after-restart": &f.syncAfterRestart, "enable-pprof": &f.pprof,
	} {
		flags.BoolVar(into, name, false, "")
	}
	for name, into := range map[string]*string{
		"is-Argo-Rollouts": &f.rollouts, "reload-on-create": &f.onCreate, "reload-on-delete": &f.onDelete,
		"log-format": &f.logFormat, "log-level": &f.logLevel, "webhook-url": &f.webhookURL,
	} {
		flags.StringVar(into, name, "", "")
	}
	for name, into := range map[string]*[]string{
		"namespaces": &f.namespaces, "namespaces-to-ignore": &f.ignoredNamespaces,
		"resources-to-ignore": &f.ignoredKinds, "ignored-workload-types": &f.ignoredTypes,
		"namespace-selector": &f.namespaceSelector, "resource-label-selector": &f.objectSelector,
	} {
		flags.StringSliceVar(into, name, nil, "")
	}
	for _, rename := range renames {
		flags.String(rename.flag, rename.usual, "")
	}
	defineUnneeded(flags, "enable-ha", "reload-strategy pprof-addr")
	return flags
}

func (r *Result) fromReloader(install Install) (v Values, err error) {
	var f reloaderFlags
	flags := f.define()
	if err := r.parseFlags(install, flags); err != nil {
		return v, err
	}
	r.noteReloader(install, f)
	v = Values{All: f.all, WholeObject: true, CSI: f.csi, ReloadOnCreate: f.onCreate == "true", ReloadOnDelete: f.onDelete == "true", AnnotationNames: map[string]string{}}
	if f.logFormat == "json" {
		v.LogFormat = f.logFormat
	}
	v.LogLevel = logLevels[strings.ToLower(f.logLevel)]
	for _, rename := range renames {
		if name := flags.Lookup(rename.flag).Value.String(); name != rename.usual && name != "" {
			v.AnnotationNames[rename.key] = name
		}
	}
	if f.webhookURL != "" {
		v.PostOnly.ExistingSecret = postSecret
		r.toDo(install.String(), "Put the value of --webhook-url in the Secret %s, under the key url, in the release's namespace. It may hold a token, so it is not printed.", postSecret)
		r.differs("", "As with Reloader's --webhook-url, no workload is restarted. The POST also names the object, and is repeated until it is answered with 2xx.")
	}
	r.carryEnvironment(install, &v)
	v.Scope, err = r.reloaderScope(install, f)
	return v, err
}

func (r *Result) noteReloader(install Install, f reloaderFlags) {
	r.toDo("", "Install the chart, wait until the workloads have the annotation rotator/record, and then uninstall Reloader. While both run, a change may start two rollouts.")
	r.toDo("", "Move dashboards and alerts from the reloader_* metrics; docs/reloader.md maps them.")
	r.noteShared()
	r.differs("", "Any key of an object counts, as with Reloader. Without wholeObject, only the keys that a pod uses would.")
	r.differs("", "A change that is made while the controller is down is delivered when it returns. Reloader lost it.")
	r.differs("", "A change that removes a key which pods need is held, with an Event. Reloader restarted into pods that could not start.")
	r.differs("", "An optional object in use that appears or goes restarts its users.")
	if f.onDelete == "true" {
		r.differs("", "A deletion counts after 10 s, so deleting an object and making it again is one change, or none if its content is the same.")
	}
	if f.syncAfterRestart && f.onCreate == "true" {
		r.differs("", "A restart of the controller restarts no workload. With --sync-after-restart, Reloader took every object for new.")
	}
	if f.pprof {
		r.differs("", "There is no counterpart to --enable-pprof.")
	}
	if tagOf(install.Image) == nil || knownReloader.LessThan(versionOf(install)) {
		r.differs(install.String(), "It is read as v%s, though its image names another version or none.", knownReloader)
	}
}

// The version whose flags are known, and those that changed which kinds Reloader restarts.
var (
	knownReloader       = version.MustParseGeneric("1.4.21")
	firstWith           = map[string]*version.Version{"cronjobs": version.MustParseGeneric("1.0.42"), "jobs": version.MustParseGeneric("1.3.0")}
	firstWithoutConfigs = version.MustParseGeneric("1.4.5")
)

var imageTag = regexp.MustCompile(`:(?:[a-z]+-)?(v?\d+\.\d+\.\d+)[^/]*$`)

// tagOf returns nil for an image whose tag is no version.
func tagOf(image string) (tag *version.Version) {
	if found := imageTag.FindStringSubmatch(image); found != nil {
		tag, _ = version.ParseGeneric(found[1])
	}
	return tag
}

func versionOf(install Install) *version.Version { return cmp.Or(tagOf(install.Image), knownReloader) }

// noteShared has what differs from either peer.
func (r *Result) noteShared() {
	r.differs("", "Edits in quick succession bring one rollout, and at most 50 rollouts run at once (debounce, maxRollouts).")
	r.differs("", "The controller writes rotator/record on a workload, and rotator/restarted-at on its pod template. Have GitOps tools ignore both.")
}

func (r *Result) reloaderScope(install Install, f reloaderFlags) (scope Scope, err error) {
	if len(f.namespaces) == 0 {
		namespace, known := install.variables[namespaceVariable]
		if !known && slices.ContainsFunc(install.container.Env, func(v corev1.EnvVar) bool { return v.Name == namespaceVariable }) {
			return scope, errors.New(namespaceVariable + " takes its value from a Secret, or from something else that cannot be read")
		}
		f.namespaces = []string{namespace}
	}
	if scope.Namespaces, err = r.namespaceList(install, "namespaces", f.namespaces); err != nil {
		return scope, err
	}
	if len(scope.Namespaces) == 0 {
		if scope.IgnoreNamespaces, err = r.namespaceList(install, "namespaces-to-ignore", f.ignoredNamespaces); err != nil {
			return scope, err
		}
		if scope.NamespaceSelector, err = standardSelector(f.namespaceSelector); err != nil {
			return scope, fmt.Errorf("--namespace-selector: %w", err)
		}
	} else if len(f.ignoredNamespaces)+len(f.namespaceSelector) > 0 {
		r.differs(install.String(), "It watches named namespaces, and so passes over its --namespaces-to-ignore and --namespace-selector. They are left out.")
	}
	if scope.ObjectSelector, err = standardSelector(f.objectSelector); err != nil {
		return scope, fmt.Errorf("--resource-label-selector: %w", err)
	}
	scope.IgnoreKind = strings.Join(distinct(words.Map(f.ignoredKinds, strings.ToLower)), ",")
	if !slices.Contains([]string{"", "secrets", "configmaps"}, scope.IgnoreKind) {
		return scope, errors.New("--resources-to-ignore is neither secrets nor configmaps")
	}
	for _, kind := range []string{"cronjobs", "jobs"} {
		if slices.Contains(text.List(strings.Join(f.ignoredTypes, ",")), kind) {
			scope.IgnoreWorkloadTypes = append(scope.IgnoreWorkloadTypes, kind)
		} else if versionOf(install).AtLeast(firstWith[kind]) {
			scope.WorkloadTypes = append(scope.WorkloadTypes, kind)
		}
	}
	if f.rollouts == "true" {
		scope.WorkloadTypes = append(scope.WorkloadTypes, "rollouts")
	}
	return scope, nil
}

const namespaceVariable = "KUBERNETES_NAMESPACE"

// namespaceList reads names as they were meant, and says where the peer did not.
func (r *Result) namespaceList(install Install, flag string, items []string) (names []string, err error) {
	for _, item := range items {
		// A list in a chart's values comes out as [a b].
		for _, name := range text.List(strings.ToLower(strings.Trim(item, "[]"))) {
			if !isNamespace(name) {
				return nil, fmt.Errorf("--%s has %q, which cannot be the name of a namespace", flag, name)
			}
			if name != item {
				r.differs(install.String(), "--%s has %q, which matched no namespace for %s. It is read as %s now.", flag, item, install.Peer, name)
			}
			names = append(names, name)
		}
	}
	return distinct(names), nil
}

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// standardSelector rewrites Reloader's key:value and key:* as Kubernetes has them.
func standardSelector(terms []string) (string, error) {
	standard := words.Map(terms, func(term string) string {
		return strings.TrimSuffix(strings.Replace(term, ":", "=", 1), "=*")
	})
	selector, err := labels.Parse(strings.Join(standard, ","))
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}
