package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rotator/internal/copies"
	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/override"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

func startWithNames(t *testing.T, named intent.Named) *intent.Course {
	offers := []intent.Offer{{Name: phases.KubernetesCA, Reach: phases.ReachOf(phases.KubernetesCA)}, {Name: phases.ServiceAccount, Reach: phases.ReachOf(phases.ServiceAccount)}}
	course, err := intent.Resolve(intent.Options{NodeRolls: 2, Overrides: intent.Overrides{Named: named}}, intent.Cluster{Offers: offers}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return course
}

// Each check meets the objects a and b.
func TestAnOverrideAcceptsOnlyWhatItNames(t *testing.T) {
	a, b := kube.Ref{Namespace: "ns", Name: "a"}, kube.Ref{Namespace: "ns", Name: "b"}
	bare, job := kube.Pod{Ref: a}, kube.Pod{Ref: kube.Ref{Namespace: "ns", Name: "b-x7k2p"}, Workload: kube.Workload{Kind: kube.Job, Ref: b}, RunsOnce: true, Started: true}
	empty := observe.Cached{Cache: &kube.Index{}, Ended: func(string) bool { return false }}
	for name, c := range map[string]struct {
		prefix string
		into   func(*intent.Named) *override.Names
		check  func(*intent.Course) []finding.Finding
	}{
		"token Secrets": {"ns/", func(n *intent.Named) *override.Names { return &n.Tokens }, func(course *intent.Course) []finding.Finding {
			return RevokedTokens(course, empty, []kube.TokenSecret{{Ref: a, LastUsed: "2027-03-01"}, {Ref: b, LastUsed: "2027-03-01"}})
		}},
		"pods ahead": {"ns/", func(n *intent.Named) *override.Names { return &n.Pods }, func(course *intent.Course) []finding.Finding {
			return PodsAhead(course, empty, harm.Judge{Cluster: &kube.Index{}}, []GoingPod{{Pod: &bare}, {Pod: &job}})
		}},
		"pods at a gate": {"ns/", func(n *intent.Named) *override.Names { return &n.Pods }, func(course *intent.Course) []finding.Finding {
			return slices.DeleteFunc(StalePods(course, []StalePod{{Pod: bare}, {Pod: job}}, phases.Staged), func(f finding.Finding) bool { return f.IsMendable })
		}},
		"copies": {"configmap/ns/", func(n *intent.Named) *override.Names { return &n.Copies }, func(course *intent.Course) []finding.Finding {
			found := NewCopies(course, phases.NodesNarrowed)
			for _, ref := range []kube.Ref{a, b} {
				found.Add(kube.Value{Kind: "ConfigMap", Ref: ref}, copies.Found{Credential: "a token"})
			}
			return found.Findings()
		}},
		"Nodes": {"", func(n *intent.Named) *override.Names { return &n.Nodes }, func(course *intent.Course) []finding.Finding {
			return Outsiders(course, []kube.Node{{Name: "a", Ready: true}, {Name: "b", Ready: true}}, nil, phases.Staged)
		}},
		"servers": {"", func(n *intent.Named) *override.Names { return &n.Servers }, func(course *intent.Course) []finding.Finding {
			return UnprovenServers(course, []report.Subject{{Name: APIServer + "a"}, {Name: APIServer + "b"}})
		}},
		"workloads": {"ns/", func(n *intent.Named) *override.Names { return &n.Workloads }, func(course *intent.Course) []finding.Finding {
			worse := []harm.Shortfall{{Workload: kube.Workload{Kind: kube.Deployment, Ref: a}}, {Workload: kube.Workload{Kind: kube.Deployment, Ref: b}}}
			return Health(course, harm.Machines{}, worse, AtTheEnd)
		}},
		"callers": {"", func(n *intent.Named) *override.Names { return &n.Callers }, func(course *intent.Course) []finding.Finding {
			return Callers(course, report.AuditLog{Callers: []report.Caller{{User: "a", State: report.Stale}, {User: "b", State: report.Unknown}, {User: "c", State: report.Current}}})
		}},
	} {
		for named, blocks := range map[string]bool{"": true, "a": true, "b": true, "a c": true, "a b": false} {
			var overrides intent.Named
			for object := range strings.FieldsSeq(named) {
				*c.into(&overrides) = append(*c.into(&overrides), c.prefix+object)
			}
			blockers := finding.Blocking(c.check(startWithNames(t, overrides)))
			if len(blockers) > 0 != blocks {
				t.Errorf("%s, with %q named: got %v", name, named, blockers)
			} else if named == "a" && !strings.Contains(blockers[0].Subjects[0].Name, "b") {
				t.Errorf("%s: what is not named does not come first in %v", name, blockers[0])
			}
		}
	}
}

func TestNoOverrideExcusesAnIncompleteAuditLog(t *testing.T) {
	course := startWithNames(t, intent.Named{})
	course.Overrides.AbandonCallers = true
	blockers := finding.Blocking(Callers(course, report.AuditLog{Callers: []report.Caller{{User: "a", State: report.Stale}}, Gaps: []string{"It ends early."}}))
	if len(blockers) != 1 || blockers[0].Code != "audit-log-incomplete" {
		t.Errorf("got %v", blockers)
	}
}

func TestANameThatMatchesNothingStopsOnlyAStrictStart(t *testing.T) {
	for _, c := range []struct {
		kind           intent.Kind
		strict, blocks bool
	}{{intent.Starting, false, false}, {intent.Starting, true, true}, {intent.Resuming, true, false}} {
		course := startWithNames(t, intent.Named{})
		course.Kind, course.Strict = c.kind, c.strict
		got := Placed(course, UnmatchedNames(course, "--force-pods", "pod", []string{"ns/a", "ns/typo"}, []string{"ns/a"}))
		if len(got) != 1 || got[0].Blocks != c.blocks || fmt.Sprint(got[0].Subjects) != "[{ns/typo  matches no pod}]" {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
