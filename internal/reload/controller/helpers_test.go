package controller

import (
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
	"rotator/internal/words"
)

var epoch = time.Unix(1e9, 0)

// secrets are the values of Secrets with one key each, by name.
type secrets map[string]string

func (s secrets) Get(ref consumers.Ref) *digest.Object {
	value, found := s[ref.Name]
	if !found {
		return nil
	}
	return digest.Of(&corev1.Secret{Data: map[string][]byte{"key": []byte(value)}})
}

func (s secrets) Names(consumers.Kind) []string { return slices.Sorted(maps.Keys(s)) }

// planOf is of a Deployment that reads the Secrets a and b, of which these have changed.
func planOf(changed ...string) *reload.Plan {
	deployment := &appsv1.Deployment{}
	deployment.Annotations = map[string]string{}
	plan := &reload.Plan{Facts: reload.Facts{Workload: workload.Of(deployment), Objects: secrets{"a": "1", "b": "1"}, Now: epoch}}
	for _, id := range []string{"secret/a", "secret/b"} {
		input := reload.Input{Input: policy.Input{Ref: policy.RefOf(id)}, Trigger: true}
		if plan.Inputs = append(plan.Inputs, input); slices.Contains(changed, id) {
			plan.Changed = append(plan.Changed, input)
		}
	}
	return plan
}

func reasons(notes []note) string {
	return strings.Join(words.Map(notes, func(n note) string { return n.reason }), " ")
}
