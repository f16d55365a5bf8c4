package harm

import (
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/kube"
)

// RecordVersion is the format of a Record.
const RecordVersion = 1

// steadyAfter is how long a pod must have gone without a crash for its readiness to be counted on.
const steadyAfter = 10 * time.Minute

// Record is how the cluster stood when its rotation began. What was broken then holds nothing up.
// It is stored in the checkpoint and never changed in place.
type Record struct {
	Version int `json:"version"`
	// WorkedBefore is a time by the cloud's clock. Every machine launched before it has been seen to work, or is in Broken.
	WorkedBefore time.Time `json:"workedBefore"`
	// Serving is the most pods that each workload has been seen to keep ready, by its title.
	Serving map[string]int `json:"serving,omitempty"`
	// Owed has the workloads that lost a pod to an eviction and whose controller cannot be asked what it wants, until they are whole.
	Owed map[string]bool `json:"owed,omitempty"`
	// Broken lists the instances that had no working Node.
	Broken []string `json:"brokenMachines,omitempty"`
	// Daemons has the DaemonSets that lacked a ready pod somewhere, by their title.
	Daemons map[string]BrokenDaemons `json:"brokenDaemonSets,omitempty"`
	// Balancers has the load balancers of groups, from the first roll that met them.
	Balancers map[string]Targets `json:"balancers,omitempty"`
}

// BrokenDaemons is where a DaemonSet did not work.
type BrokenDaemons struct {
	Nodes      int      `json:"nodes"`
	Groups     []string `json:"groups,omitempty"` // those on none of whose nodes it did
	Everywhere bool     `json:"everywhere,omitempty"`
}

// Targets is how many healthy targets a balancer usually has, at a size of its groups.
type Targets struct {
	Healthy int `json:"healthy"`
	Desired int `json:"desired"`
}

// Begin records a picture as the start, and returns with it how the machines stand.
func (j Judge) Begin(machines []Machine, at time.Time) (*Record, Machines) {
	j = j.Unwaived()
	j.Record = &Record{Version: RecordVersion, Daemons: j.brokenDaemons(machines)}
	standing := j.Machines(machines)
	// With no record, nodes that have lost their Nodes look as if they had never joined.
	if down := slices.DeleteFunc(standing.At(Failing, NeverJoined), func(problem Problem) bool { return problem.Master }); failTogether(down, machines) {
		standing.Together = down
	}
	record := j.Raised(j.Cluster.Workloads())
	record.WorkedBefore, record.Broken = at, slices.Sorted(maps.Keys(standing.Problems))
	return record, standing
}

func (j Judge) brokenDaemons(machines []Machine) map[string]BrokenDaemons {
	found := map[string]BrokenDaemons{}
	for _, set := range j.Cluster.DaemonSets() {
		broken, worksIn := BrokenDaemons{Everywhere: true}, map[string]bool{}
		for _, machine := range machines {
			node, _ := j.Cluster.NodeOf(machine.ID)
			if !node.Ready || !set.BelongsOn(node) {
				continue
			}
			works := slices.ContainsFunc(j.Cluster.PodsOn(node.Name), func(pod kube.Pod) bool { return pod.Workload == set.Workload && j.steady(pod) })
			worksIn[machine.Group] = worksIn[machine.Group] || works
			if works {
				broken.Everywhere = false
			} else {
				broken.Nodes++
			}
		}
		maps.DeleteFunc(worksIn, func(_ string, works bool) bool { return works })
		if broken.Groups = slices.Sorted(maps.Keys(worksIn)); broken.Nodes > 0 {
			found[set.Title()] = broken
		}
	}
	return found
}

func (j Judge) steady(pod kube.Pod) bool {
	return pod.Serving() && j.Now.Sub(pod.CrashedAt) > steadyAfter
}

// Raised returns the record with those of these workloads that have appeared or grown since.
// Nothing ever lowers it. It is the same record if there are none.
func (j Judge) Raised(workloads []kube.Workload) *Record {
	if j.Record == nil {
		return nil
	}
	higher := map[string]int{}
	for _, workload := range workloads {
		recorded := j.Record.Serving[workload.Title()]
		// Where the controller cannot be asked, a rollout's extra pod would raise the record for good.
		_, known := j.Cluster.Controller(workload)
		if !isReplicated(workload) || j.Cluster.Serving(workload) <= recorded || !known && recorded > 0 {
			continue
		}
		steady := slices.DeleteFunc(j.Cluster.PodsOf(workload), func(pod kube.Pod) bool { return pod.RunsOnce || !j.steady(pod) })
		if len(steady) > recorded {
			higher[workload.Title()] = len(steady)
		}
	}
	if len(higher) == 0 {
		return j.Record
	}
	raised := *j.Record
	raised.Serving = merged(raised.Serving, higher)
	return &raised
}

// Seen returns the record with what now works among all of the cluster's machines, so that its failing is harm from then on.
// It is the same record if nothing is new.
func (j Judge) Seen(machines []Machine) *Record {
	if j.Record == nil {
		return nil
	}
	j = j.Unwaived()
	seen := *j.Record
	newer := slices.DeleteFunc(slices.Clone(machines), func(machine Machine) bool {
		return machine.LaunchedAt.Before(seen.WorkedBefore) || slices.Contains(seen.Broken, machine.ID)
	})
	if len(newer)+len(seen.Owed)+len(seen.Daemons) == 0 {
		return j.Record
	}
	problems := j.Machines(machines).Problems
	slices.SortFunc(newer, func(a, b Machine) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	for _, machine := range newer {
		if _, fails := problems[machine.ID]; fails {
			seen.WorkedBefore = machine.LaunchedAt
			break
		}
		seen.WorkedBefore = machine.LaunchedAt.Add(time.Second) // the cloud tells whole seconds
	}
	seen.Owed, seen.Daemons = maps.Clone(seen.Owed), maps.Clone(seen.Daemons)
	maps.DeleteFunc(seen.Owed, func(title string, _ bool) bool { return j.Whole(workloadTitled(title)) })
	if len(seen.Daemons) > 0 && len(problems) == 0 {
		still := j.brokenDaemons(machines)
		maps.DeleteFunc(seen.Daemons, func(title string, _ BrokenDaemons) bool {
			return still[title].Nodes == 0 && j.Cluster.Serving(workloadTitled(title)) > 0
		})
	}
	if seen.WorkedBefore.Equal(j.Record.WorkedBefore) && len(seen.Owed) == len(j.Record.Owed) && len(seen.Daemons) == len(j.Record.Daemons) {
		return j.Record
	}
	return &seen
}

// Evicted returns the record after an eviction of this pod.
func (j Judge) Evicted(pod kube.Pod) *Record {
	title := pod.Workload.Title()
	if _, known := j.Cluster.Controller(pod.Workload); known || j.Record == nil || j.Record.Serving[title] == 0 || j.Record.Owed[title] {
		return j.Record
	}
	edited := *j.Record
	edited.Owed = merged(edited.Owed, map[string]bool{title: true})
	return &edited
}

// WithBalancer returns the record with a balancer's usual targets.
func (r *Record) WithBalancer(name string, usual Targets) *Record {
	edited := *r
	edited.Balancers = merged(r.Balancers, map[string]Targets{name: usual})
	return &edited
}

func merged[V int | bool | Targets](old, changes map[string]V) map[string]V {
	all := make(map[string]V, len(old)+len(changes))
	maps.Copy(all, old)
	maps.Copy(all, changes)
	return all
}

func isReplicated(workload kube.Workload) bool {
	return !slices.Contains([]string{kube.Bare, kube.Static, kube.DaemonSet, kube.Job}, workload.Kind)
}

// workloadTitled undoes Workload.Title.
func workloadTitled(title string) kube.Workload {
	kind, ref, _ := strings.Cut(title, " ")
	namespace, name, _ := strings.Cut(ref, "/")
	return kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: namespace, Name: name}}
}
