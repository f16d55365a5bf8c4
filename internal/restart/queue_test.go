package restart

import (
	"errors"
	"testing"
	"time"

	"rotator/internal/kube"
)

var began = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// podsOf makes a workload's pods from names such as "a", "b-" (not ready) and "c!" (terminating).
func podsOf(kind string, names ...string) (pods []kube.Pod) {
	for _, name := range names {
		pods = append(pods, kube.Pod{
			Ref: kube.Ref{Name: name[:1]}, UID: name[:1], Workload: kube.Workload{Kind: kind}, ScheduledAt: began,
			Ready: name[1:] != "-", Terminating: name[1:] == "!",
		})
	}
	return pods
}

func TestAQueue(t *testing.T) {
	type look struct {
		after  time.Duration
		pods   []string
		evicts string
		answer error
	}
	lost := errors.New("timed out")
	// The stale pods are a and b.
	for name, c := range map[string]struct {
		kind  string
		looks []look
	}{
		"waits for each replacement": {"Deployment", []look{
			{pods: []string{"a", "b"}, evicts: "a"}, {pods: []string{"a!", "b", "x"}}, {pods: []string{"b", "x-"}}, {pods: []string{"b", "x"}, evicts: "b"},
		}},
		"takes one that is not ready first": {"Deployment", []look{{pods: []string{"a", "b-"}, evicts: "b"}}},
		"waits for one that is leaving":     {"Deployment", []look{{pods: []string{"a", "b!"}}, {pods: []string{"a", "x"}, evicts: "a"}}},
		"lets an earlier run's pod start": {"Deployment", []look{
			{pods: []string{"b", "x-"}}, {after: startingFor, pods: []string{"b", "x-"}, evicts: "b"},
		}},
		"never goes on past its own broken pod": {"Deployment", []look{
			{pods: []string{"a", "b"}, evicts: "a"}, {after: time.Hour, pods: []string{"b", "x-"}},
		}},
		"accepts a smaller size in the end": {"Deployment", []look{
			{pods: []string{"a", "b"}, evicts: "a"}, {pods: []string{"b"}}, {after: scaledDownAfter, pods: []string{"b"}, evicts: "b"},
		}},
		"expects no Job's pod back": {kube.Job, []look{{pods: []string{"a", "b"}, evicts: "a"}, {pods: []string{"b"}, evicts: "b"}}},
		"asks a budget again later": {"Deployment", []look{
			{pods: []string{"a", "b"}, evicts: "a", answer: kube.ErrBudget}, {pods: []string{"a", "b"}}, {after: budgetRetry, pods: []string{"a", "b"}, evicts: "a"},
		}},
		"does not take a lost reply for a no": {"Deployment", []look{
			{pods: []string{"a", "b"}, evicts: "a", answer: lost}, {after: time.Hour, pods: []string{"b", "x-"}}, {pods: []string{"b", "x-"}}, {pods: []string{"b", "x"}, evicts: "b"},
		}},
	} {
		q, now := queuesOf(podsOf(c.kind, "a", "b"))[0], began
		for i, l := range c.looks {
			now = now.Add(l.after)
			got := ""
			if q.look(podsOf(c.kind, l.pods...), now).evict {
				got = q.next.Name
				q.answered(l.answer, now)
			}
			if got != l.evicts {
				t.Errorf("%s: look %d evicts %q, want %q", name, i, got, l.evicts)
			}
		}
	}
}
