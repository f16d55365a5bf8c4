package check

import (
	"strings"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/pkg/phases"
)

var (
	now     = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	earlier = now.Add(-time.Hour)
	later   = now.Add(time.Hour)
)

// edit changes one thing about a graceful start of a rotation of the cluster's CA, its token key and its token file, with no bridge.
type edit func(*intent.Course)

func courseWith(t *testing.T, edits ...edit) *intent.Course {
	t.Helper()
	course, err := intent.Resolve(intent.Options{NodeRolls: 2}, intent.Cluster{Name: "c", Now: now, Offers: []intent.Offer{
		{Name: phases.KubernetesCA, Reach: phases.ReachOf(phases.KubernetesCA)},
		{Name: phases.ServiceAccount, Reach: phases.ReachOf(phases.ServiceAccount)},
		{Name: phases.Tokens, Reach: phases.StaticTokens | phases.InTokenFile},
	}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range edits {
		if each != nil {
			each(course)
		}
	}
	course.Replan()
	return course
}

func emergency(c *intent.Course) {
	c.State().Strategy = phases.Emergency
	c.State().Restart(now)
}

func bridged(c *intent.Course) { c.State().Bridged = true }

func only(name string) edit { return func(c *intent.Course) { c.State().Credentials = []string{name} } }

// inPhase is a resume, with the phases before this one done and the milestones reached.
func inPhase(name phases.Name) edit {
	return func(c *intent.Course) {
		state := c.State()
		c.Kind, state.Milestones = intent.Resuming, checkpoint.Milestones{RootCA: &now, Tokens: &now}
		for state.Phases.Next() != name {
			state.StartPhase(state.Phases.Next(), now)
			state.FinishPhase(state.Phases.Next(), now)
		}
		state.StartPhase(name, now)
	}
}

// codes lists findings as "code subject", with an exclamation mark after the code of one that blocks.
func codes(findings []finding.Finding) string {
	var all []string
	for _, f := range findings {
		text := f.Code
		if f.Blocks {
			text += "!"
		}
		for _, subject := range f.Subjects {
			text += " " + subject.Name
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

// cachedWith has one ready Node, n on the instance i, and runs these pods on it.
func cachedWith(pods ...kube.Pod) observe.Cached {
	index := &kube.Index{}
	index.ReplaceNodes([]kube.Node{{Name: "n", InstanceID: "i", Ready: true}})
	for _, pod := range pods {
		pod.Node, pod.UID, pod.Started = "n", pod.Name, true
		index.PutPod(pod)
	}
	return observe.Cached{Cache: index, Ended: func(string) bool { return false }}
}

func podOf(kind, name string, secrets ...string) kube.Pod {
	return kube.Pod{Ref: kube.Ref{Namespace: "a", Name: name}, Workload: kube.Workload{Kind: kind}, Secrets: secrets, ScheduledAt: earlier}
}
