package custom

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The copies below share whatever rotator only reads.

// Rollout is an Argo Rollout.
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    *int32                 `json:"replicas,omitempty"`
		Selector    *metav1.LabelSelector  `json:"selector,omitempty"`
		Template    corev1.PodTemplateSpec `json:"template"`
		Paused      bool                   `json:"paused,omitempty"`
		RestartAt   metav1.Time            `json:"restartAt,omitzero"`
		WorkloadRef corev1.ObjectReference `json:"workloadRef,omitzero"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration string      `json:"observedGeneration"`
		Phase              string      `json:"phase"`
		Message            string      `json:"message"`
		RestartedAt        metav1.Time `json:"restartedAt"`
	} `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (r *Rollout) DeepCopyObject() runtime.Object {
	clone := *r
	clone.ObjectMeta, clone.Spec.Template = *r.DeepCopy(), *r.Spec.Template.DeepCopy()
	return &clone
}

// DeploymentConfig is OpenShift's.
type DeploymentConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas int32                  `json:"replicas"`
		Selector map[string]string      `json:"selector"`
		Template corev1.PodTemplateSpec `json:"template"`
		Paused   bool                   `json:"paused"`
		Triggers []Trigger              `json:"triggers"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64       `json:"observedGeneration"`
		Replicas           int32       `json:"replicas"`
		UpdatedReplicas    int32       `json:"updatedReplicas"`
		AvailableReplicas  int32       `json:"availableReplicas"`
		Conditions         []Condition `json:"conditions"`
	} `json:"status"`
}

// Trigger is something that makes a DeploymentConfig roll.
type Trigger struct {
	Type string `json:"type"`
}

// Condition is one of a DeploymentConfig's.
type Condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (d *DeploymentConfig) DeepCopyObject() runtime.Object {
	clone := *d
	clone.ObjectMeta, clone.Spec.Template = *d.DeepCopy(), *d.Spec.Template.DeepCopy()
	return &clone
}

// ProviderClass is a SecretProviderClass.
type ProviderClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

// DeepCopyObject implements runtime.Object.
func (c *ProviderClass) DeepCopyObject() runtime.Object {
	return &ProviderClass{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy()}
}

// Mount is a SecretProviderClassPodStatus: the versions that the CSI driver has given one pod.
type Mount struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Class   string `json:"secretProviderClassName"`
		Objects []struct {
			ID      string `json:"id"`
			Version string `json:"version"`
		} `json:"objects"`
	} `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (m *Mount) DeepCopyObject() runtime.Object {
	return &Mount{TypeMeta: m.TypeMeta, ObjectMeta: *m.DeepCopy(), Status: m.Status}
}
