package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// Progress is how far a rollout is.
type Progress struct {
	Done  bool
	Stuck string // why it will not end by itself, if that is known
}

const onDelete = "its update strategy is OnDelete, so pods must be deleted by hand or by rotator/on-change: evict"

// Progress judges the rollout of the current template.
func (w Workload) Progress() Progress {
	switch object := w.Object.(type) {
	case *appsv1.Deployment:
		if object.Status.ObservedGeneration >= object.Generation {
			return deploymentProgress(object)
		}
	case *appsv1.StatefulSet:
		if object.Status.ObservedGeneration >= object.Generation {
			return statefulSetProgress(object)
		}
	case *appsv1.DaemonSet:
		if object.Status.ObservedGeneration >= object.Generation {
			return daemonSetProgress(object)
		}
	}
	return Progress{}
}

func deploymentProgress(d *appsv1.Deployment) Progress {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	if d.Status.UpdatedReplicas == wanted && d.Status.Replicas == wanted && d.Status.AvailableReplicas == wanted {
		return Progress{Done: true}
	}
	if d.Spec.Paused {
		return Progress{Stuck: "it is paused"}
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentProgressing && condition.Reason == "ProgressDeadlineExceeded" {
			return Progress{Stuck: "it has passed its progress deadline"}
		}
	}
	return Progress{}
}

func statefulSetProgress(s *appsv1.StatefulSet) Progress {
	wanted, partition := ptr.Deref(s.Spec.Replicas, 1), int32(0)
	if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		partition = ptr.Deref(rolling.Partition, 0)
	}
	available := s.Status.AvailableReplicas >= wanted
	switch {
	case s.Status.UpdatedReplicas >= wanted:
		return Progress{Done: available}
	case s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return Progress{Stuck: onDelete}
	case available && s.Status.UpdatedReplicas >= wanted-partition:
		return Progress{Stuck: "its partition holds pods back"}
	}
	return Progress{}
}

func daemonSetProgress(d *appsv1.DaemonSet) Progress {
	wanted := d.Status.DesiredNumberScheduled
	switch {
	case d.Status.UpdatedNumberScheduled >= wanted:
		return Progress{Done: d.Status.NumberAvailable >= wanted}
	case d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return Progress{Stuck: onDelete}
	}
	return Progress{}
}
