package migrate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/policy"
)

// Values are those of the chart that a migration can set.
type Values struct {
	Scope           Scope             `json:"scope,omitzero"`
	All             bool              `json:"all,omitempty"`
	WholeObject     bool              `json:"wholeObject,omitempty"`
	Wave            bool              `json:"wave,omitempty"`
	CSI             bool              `json:"csi,omitempty"`
	ReloadOnCreate  bool              `json:"reloadOnCreate,omitempty"`
	ReloadOnDelete  bool              `json:"reloadOnDelete,omitempty"`
	AnnotationNames map[string]string `json:"annotationNames,omitempty"`
	PostOnly        PostOnly          `json:"postOnly,omitzero"`
	LogFormat       string            `json:"logFormat,omitempty"`
	LogLevel        string            `json:"logLevel,omitempty"`

	ExtraEnv     []corev1.EnvVar        `json:"extraEnv,omitempty"`
	ExtraEnvFrom []corev1.EnvFromSource `json:"extraEnvFrom,omitempty"`

	NodeSelector      map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration `json:"tolerations,omitempty"`
	Affinity          corev1.Affinity     `json:"affinity,omitzero"`
	PriorityClassName string              `json:"priorityClassName,omitempty"`

	PodDisruptionBudget Companion `json:"podDisruptionBudget,omitzero"`
	NetworkPolicy       Companion `json:"networkPolicy,omitzero"`
	ServiceMonitor      Companion `json:"serviceMonitor,omitzero"`
	PodMonitor          Companion `json:"podMonitor,omitzero"`
}

// Scope is what the controller acts on.
type Scope struct {
	Namespaces            []string `json:"namespaces,omitempty"`
	IgnoreNamespaces      []string `json:"ignoreNamespaces,omitempty"`
	NamespaceSelector     string   `json:"namespaceSelector,omitempty"`
	ObjectSelector        string   `json:"objectSelector,omitempty"`
	IgnoreKind            string   `json:"ignoreKind,omitempty"`
	WorkloadTypes         []string `json:"workloadTypes,omitempty"`
	IgnoreWorkloadTypes   []string `json:"ignoreWorkloadTypes,omitempty"`
	CrossNamespaceSources []string `json:"crossNamespaceSources,omitempty"`
}

// PostOnly names the Secret with the URL that gets each change.
type PostOnly struct {
	ExistingSecret string `json:"existingSecret"`
}

// Companion is an object that the chart makes on request.
type Companion struct {
	Enabled bool              `json:"enabled"`
	Labels  map[string]string `json:"labels,omitempty"`
}

// renames lists the annotations that Reloader can rename, with its flag and the key in annotationNames.
var renames = []struct{ flag, key, usual string }{
	{"auto-annotation", "auto", peer.Auto},
	{"configmap-auto-annotation", "configmapAuto", peer.AutoOf(consumers.ConfigMap)},
	{"secret-auto-annotation", "secretAuto", peer.AutoOf(consumers.Secret)},
	{"configmap-annotation", "configmap", peer.ReloadOf(consumers.ConfigMap)},
	{"secret-annotation", "secret", peer.ReloadOf(consumers.Secret)},
	{"auto-search-annotation", "search", peer.Search},
	{"search-match-annotation", "match", peer.Match},
	{"ignore-annotation", "ignore", peer.Ignore},
	{"pause-deployment-annotation", "pausePeriod", peer.PausePeriod},
	{"pause-deployment-time-annotation", "pausedAt", peer.PausedAt},
}

// defaults are the settings with which the controller would read annotations.
func (v Values) defaults() policy.Defaults {
	renamed := peer.Renames{}
	for _, rename := range renames {
		if name := v.AnnotationNames[rename.key]; name != "" {
			renamed[rename.usual] = name
		}
	}
	return policy.Defaults{
		All: v.All, WholeObject: v.WholeObject, Wave: v.Wave, CSI: v.CSI, OnCreate: v.ReloadOnCreate, OnDelete: v.ReloadOnDelete,
		IgnoredKind: consumers.Kind(strings.TrimSuffix(v.Scope.IgnoreKind, "s")), Renamed: renamed, CrossNamespace: v.Scope.CrossNamespaceSources,
	}
}

// place lets the controller run where the peer does. Affinity to pods is left, since it names the peer's.
func (r *Result) place(install Install) {
	pod, v := install.deployment.Spec.Template.Spec, &r.Values
	v.NodeSelector, v.Tolerations, v.PriorityClassName = pod.NodeSelector, pod.Tolerations, pod.PriorityClassName
	if pod.Affinity != nil {
		v.Affinity.NodeAffinity = pod.Affinity.NodeAffinity
	}
}
