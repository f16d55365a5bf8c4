package migrate

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
	"rotator/internal/text"
)

const waveFinalizer = "wave.pusher.com/finalizer"

// waveFlags are those of Wave's chart 4.5.0.
type waveFlags struct {
	namespaces, logEncoder string
	webhooks               bool
}

func (f *waveFlags) define() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&f.namespaces, "namespaces", "", "")
	flags.StringVar(&f.logEncoder, "zap-encoder", "", "")
	flags.BoolVar(&f.webhooks, "enable-webhooks", false, "")
	defineUnneeded(flags, "leader-election zap-devel logtostderr",
		"leader-election-id leader-election-namespace sync-period update-rate update-burst kubeconfig v zap-log-level zap-stacktrace-level zap-time-encoding")
	return flags
}

func (r *Result) fromWave(install Install) (v Values, err error) {
	var f waveFlags
	if err := r.parseFlags(install, f.define()); err != nil {
		return v, err
	}
	r.toDo("", "Install the chart, wait until the workloads have the annotation rotator/record, and then uninstall Wave. While both run, a change may start two rollouts.")
	r.noteShared()
	r.differs("", "No %s is written, and a workload is not restarted when it is first seen. Leave that annotation where it is: removing it starts a rollout.", peer.WaveHash)
	r.differs("", "Wave's --update-rate and --update-burst limited writes by the second. maxRollouts limits the rollouts in flight instead.")
	if f.webhooks {
		r.differs("", "A new workload that lacks a required object is scheduled all the same, and its pods wait. Wave's webhook kept them from being scheduled.")
	}
	v.Wave = true
	if f.logEncoder == "json" {
		v.LogFormat = f.logEncoder
	}
	v.Scope.Namespaces, err = r.namespaceList(install, "namespaces", strings.Split(f.namespaces, ","))
	return v, err
}

func asksWave(w workload.Workload) bool {
	return w.Object.GetAnnotations()[peer.WaveUpdate] == "true" && slices.Contains(workload.Kinds, w.Kind)
}

// foreignSources returns the other namespaces whose objects a workload has Wave follow.
func foreignSources(w workload.Workload) (namespaces []string) {
	for _, kind := range policy.Kinds {
		for _, item := range text.List(w.Object.GetAnnotations()[peer.WaveExtraOf(kind)]) {
			if namespace, _, foreign := strings.Cut(item, "/"); foreign && namespace != w.Namespace && isNamespace(namespace) {
				namespaces = append(namespaces, namespace)
			}
		}
	}
	return namespaces
}

// waveFollows returns the keys and objects whose change makes Wave restart a workload.
func waveFollows(w workload.Workload) (refs []consumers.Ref) {
	spec := w.Template.Spec.DeepCopy()
	// Wave passes over init containers and mounts. Every volume counts, and a plain one as a whole.
	spec.InitContainers = nil
	var mounts []corev1.VolumeMount
	for _, volume := range spec.Volumes {
		mounts = append(mounts, corev1.VolumeMount{Name: volume.Name})
		if volume.Secret != nil {
			volume.Secret.Items = nil
		}
		if volume.ConfigMap != nil {
			volume.ConfigMap.Items = nil
		}
	}
	for i := range spec.Containers {
		spec.Containers[i].VolumeMounts = mounts
	}
	for _, use := range consumers.Uses(spec) {
		if use.Delivered() {
			refs = append(refs, use.Ref())
		}
	}
	for _, kind := range policy.Kinds {
		// Wave does not trim the items, so one with a space names nothing.
		for item := range strings.SplitSeq(w.Object.GetAnnotations()[peer.WaveExtraOf(kind)], ",") {
			namespace, name, foreign := strings.Cut(item, "/")
			if !foreign {
				namespace, name = w.Namespace, item
			}
			if ref := (consumers.Ref{Kind: kind, Name: name}); isNamespace(namespace) && consumers.ValidName(name) {
				if namespace != w.Namespace {
					ref.Namespace = namespace
				}
				refs = append(refs, ref)
			}
		}
	}
	return refs
}
