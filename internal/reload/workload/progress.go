package workload

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"rotator/internal/reload/custom"
)

// Progress is how far a rollout is.
type Progress struct {
	Done  bool
	Stuck string // why it will not end by itself, if that is known
}

const (
	paused       = "it is paused"
	partitioned  = "its partition holds pods back"
	pastDeadline = "it has passed its progress deadline"
	onDelete     = "its update strategy is OnDelete, so pods must be deleted by hand or by rotator/on-change: evict"
)

// Progress judges the rollout of the template that the workload was read with.
func (w Workload) Progress() Progress { return w.progress }

func deploymentProgress(d *appsv1.Deployment) Progress {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	switch {
	case d.Status.ObservedGeneration < d.Generation:
		return Progress{}
	case d.Status.UpdatedReplicas == wanted && d.Status.Replicas == wanted && d.Status.AvailableReplicas == wanted:
		return Progress{Done: true}
	case d.Spec.Paused:
		return Progress{Stuck: paused}
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentProgressing && condition.Reason == "ProgressDeadlineExceeded" {
			return Progress{Stuck: pastDeadline}
		}
	}
	return Progress{}
}

func partitionOf(s *appsv1.StatefulSet) int32 {
	if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		return ptr.Deref(rolling.Partition, 0)
	}
	return 0
}

func statefulSetProgress(s *appsv1.StatefulSet) Progress {
	wanted := ptr.Deref(s.Spec.Replicas, 1)
	available := s.Status.AvailableReplicas >= wanted
	switch {
	case s.Status.ObservedGeneration < s.Generation:
	case s.Status.UpdatedReplicas >= wanted:
		return Progress{Done: available}
	case s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return Progress{Stuck: onDelete}
	case available && s.Status.UpdatedReplicas >= wanted-partitionOf(s):
		return Progress{Stuck: partitioned}
	}
	return Progress{}
}

func daemonSetProgress(d *appsv1.DaemonSet) Progress {
	wanted := d.Status.DesiredNumberScheduled
	switch {
	case d.Status.ObservedGeneration < d.Generation:
	case d.Status.UpdatedNumberScheduled >= wanted:
		return Progress{Done: d.Status.NumberAvailable >= wanted}
	case d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return Progress{Stuck: onDelete}
	}
	return Progress{}
}

// rolloutProgress takes a pause at one of the Rollout's own steps for progress.
func rolloutProgress(r *custom.Rollout) Progress {
	switch {
	case r.Status.ObservedGeneration != strconv.FormatInt(r.Generation, 10):
	case r.Status.Phase == "Healthy":
		return Progress{Done: !r.Status.RestartedAt.Before(&r.Spec.RestartAt)}
	case r.Status.Phase == "Degraded":
		return Progress{Stuck: "it is degraded: " + r.Status.Message}
	case r.Spec.Paused:
		return Progress{Stuck: paused}
	}
	return Progress{}
}

func whyConfigWaits(d *custom.DeploymentConfig) string {
	triggered := slices.Contains(d.Spec.Triggers, custom.Trigger{Type: "ConfigChange"})
	return cmp.Or(when(d.Spec.Paused, paused), when(!triggered, "it has no ConfigChange trigger, so it needs `oc rollout latest` or rotator/on-change: evict"))
}

// configProgress cannot go by the counts of one that does not roll by itself: they are of its last rollout.
func configProgress(d *custom.DeploymentConfig) Progress {
	wanted := d.Spec.Replicas
	switch {
	case d.Status.ObservedGeneration < d.Generation:
	case whyConfigWaits(d) != "":
		return Progress{Stuck: whyConfigWaits(d)}
	case slices.Contains(d.Status.Conditions, custom.Condition{Type: "Progressing", Status: "False"}):
		return Progress{Stuck: "its latest rollout has failed"}
	default:
		return Progress{Done: d.Status.UpdatedReplicas == wanted && d.Status.Replicas == wanted && d.Status.AvailableReplicas == wanted}
	}
	return Progress{}
}
