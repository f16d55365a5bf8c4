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
		case pinned && input.Digest(plan.Key, plan.Objects.Get(consumers.Ref{Kind: input.Kind, Name: copyName})) != input.Current:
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

func underWay(plan *reload.Plan) bool {
	delivery := plan.Delivery()
	return delivery != nil && (delivery.Evicts || !plan.Workload.Progress().Done)
}

// startedAfterWrite proves that pods are current without a record. It needs a key
// that exists, because the API server notes when a key is set and not when one is removed.
func (s *Survey) startedAfterWrite(pods []corev1.Pod, key string, subject *digest.Object) bool {
	return len(pods) > 0 && key != "" && subject.Has(key) && !s.writtenAt.IsZero() &&
		!slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !pod.CreationTimestamp.After(s.writtenAt) })
}
