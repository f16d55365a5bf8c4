package schedule

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/pkg/cloud"
)

var (
	oldTemplate, newTemplate = cloud.Template{Version: 1}, cloud.Template{Version: 2}

	allowed = Permit{}
	notNow  = Permit{Answer: permit.Answer{NotNow: "the window"}}
	stopped = Permit{Answer: permit.Answer{Stop: errors.New("paused")}}
)

// world is a picture that a test edits. Each Node is named like its instance, and each instance like its group: a0, a1.
type world struct {
	Picture
	index    kube.Index
	launched map[string]int
}

func newWorld(surge, unavailable string) *world {
	w := &world{launched: map[string]int{}}
	w.Cluster, w.Now = &w.index, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	w.Judge = harm.Judge{Cluster: &w.index, Now: w.Now}
	w.Pace = Pace{MaxSurge: intstr.Parse(surge), MaxUnavailable: intstr.Parse(unavailable), Patience: 15 * time.Minute, WaitForJobs: 10 * time.Minute}
	return w
}

// with adds a group of ready machines, the stale ones first.
func (w *world) with(name string, role kops.Role, stale, fresh int) *world {
	w.Groups = append(w.Groups, Group{Group: cloud.Group{Name: name, InstanceGroup: name, Desired: stale + fresh, Template: newTemplate}, Role: role})
	for i := range stale + fresh {
		machine := w.launch(w.Groups[len(w.Groups)-1])
		if w.join(machine.ID); i < stale {
			machine.Stale, machine.Template = "old", oldTemplate
		}
	}
	return w
}

// withKarpenters adds machines that no group has.
func (w *world) withKarpenters(name string, stale, fresh int) *world {
	w.with(name, kops.Node, stale, fresh)
	w.Groups = w.Groups[:len(w.Groups)-1]
	for i := range w.Machines {
		if w.Machines[i].Group == name {
			w.Machines[i].Group = ""
		}
	}
	return w
}

func (w *world) launch(g Group) *Machine {
	id := fmt.Sprint(g.Name, w.launched[g.Name])
	w.launched[g.Name]++
	w.Machines = append(w.Machines, Machine{Role: g.Role, Instance: cloud.Instance{
		ID: id, Group: g.Name, InstanceGroup: g.InstanceGroup, State: cloud.Running, Template: g.Template, LaunchedAt: w.Now,
	}})
	return w.machine(id)
}

func (w *world) join(id string) { w.index.PutNode(kube.Node{Name: id, InstanceID: id, Ready: true}) }

func (w *world) machine(id string) *Machine {
	return &w.Machines[slices.IndexFunc(w.Machines, func(machine Machine) bool { return machine.ID == id })]
}

func (w *world) editNode(id string, edit func(*kube.Node)) {
	if node, joined := w.index.Node(id); joined {
		edit(&node)
		w.index.PutNode(node)
	}
}

func retiring(node *kube.Node) { node.Mark = kube.Retiring }
func unready(node *kube.Node)  { node.Ready = false }

func (w *world) terminate(id string) {
	w.machine(id).State = cloud.Terminated
	w.index.RemoveNode(kube.Node{Name: id, InstanceID: id})
}

func (w *world) pass(d time.Duration) {
	w.Now = w.Now.Add(d)
	w.Judge.Now = w.Now
}

// failTogether has the judge find a common cause on these nodes.
func (w *world) failTogether(ids ...string) {
	for _, id := range ids {
		w.Standing.Together = append(w.Standing.Together, harm.Problem{Machine: harm.Machine{ID: id}, Stage: harm.Failing, Reason: "is not ready"})
	}
}

func machinesOf(drains []*Drain) (ids []string) {
	for _, d := range drains {
		ids = append(ids, d.Machine.ID)
	}
	return ids
}

// describe words an outcome for a table.
func describe(outcome Outcome) string {
	switch {
	case outcome.Err != nil:
		return "error: " + outcome.Err.Error()
	case outcome.StandBy != nil:
		return "stand by"
	case outcome.For == "":
		return "done"
	}
	return "wait for " + outcome.For
}
