package survey

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/report"
)

// judge goes by the snapshot if there is one, then by the record, then by the pods' age.
func (s *Survey) judge(plan *reload.Plan, pods []corev1.Pod) (state report.Freshness, detail string) {
	state = report.Unaffected
	subject := plan.Objects.Get(s.Subject.Object())
	copyName, pinned := plan.Pin(s.Subject)
	for _, input := range s.concerned(plan.Inputs) {
		switch {
		case pinned && !copyIsCurrent(plan, input, copyName):
			return report.Stale, "pinned to " + copyName
		case pinned || input.Recorded == input.Current || s.startedAfterWrite(pods, input.Key, subject):
			if state == report.Unaffected {
				state = report.Current
			}
		case input.Recorded != "":
			return report.Stale, input.ID() + " changed"
		default:
			state, detail = report.Unknown, "no record"
		}
	}
	if state == report.Current && underWay(plan) {
		return report.Rolling, plan.Workload.Progress().Stuck
	}
	return state, detail
}

// judgePod has only the pod's age to go by.
func (s *Survey) judgePod(pod corev1.Pod, subject *digest.Object) (state report.Freshness, detail string) {
	state = report.Unaffected
	for _, use := range consumers.Uses(&pod.Spec) {
		source, pinned := sourceOf(use)
		if !use.Delivered() || !source.Overlaps(s.Subject) {
			continue
		}
		if pinned || !s.startedAfterWrite([]corev1.Pod{pod}, use.Key, subject) {
			return report.Unknown, "restart it by hand"
		}
		state = report.Current
	}
	return state, ""
}

func copyIsCurrent(plan *reload.Plan, input reload.Input, copyName string) bool {
	copied := plan.Objects.Get(consumers.Ref{Kind: input.Kind, Name: copyName})
	return input.Digest(plan.Key, copied) == input.Current
}

func underWay(plan *reload.Plan) bool {
	delivery := plan.Delivery()
	return delivery != nil && (delivery.Evicts || !plan.Workload.Progress().Done)
}

// startedAfterWrite proves that pods are current without a record. It needs a key
// that exists, because the API server notes when a key is set and not when one is removed.
func (s *Survey) startedAfterWrite(pods []corev1.Pod, key string, subject *digest.Object) bool {
	if len(pods) == 0 || key == "" || !subject.Has(key) || s.writtenAt.IsZero() {
		return false
	}
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !pod.CreationTimestamp.After(s.writtenAt) })
}
