package harm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/kube"
)

const (
	// TimeToJoin outlasts a boot and the ten minutes after which nodeup gives up.
	TimeToJoin = 12 * time.Minute
	// timeToWork is how long a new Node may take to start its network and its DaemonSets.
	timeToWork = 2 * time.Minute

	instanceGroupLabel = "kops.k8s.io/instancegroup"
)

// Stage says what a machine's problem means.
type Stage int

// The stages.
const (
	Starting    Stage = iota + 1 // it is young, and should come right
	NeverJoined                  // it serves nothing, and will not
	Failing                      // it should work by now, and its pods may still serve
)

// Problem is why a machine cannot be counted on.
type Problem struct {
	Machine
	Stage  Stage
	Reason string
}

// Machines is how the machines stand.
type Machines struct {
	// Problems has, by instance, each that does not work, unless it was broken at the start.
	Problems map[string]Problem
	// Together lists the nodes that fail, if they are too many to be a matter of chance.
	// Replacing them would not cure their cause, and would end the pods that they still run.
	Together []Problem
}

// At lists, in order, the problems that are at one of these stages.
func (m Machines) At(stages ...Stage) []Problem {
	var found []Problem
	for _, id := range slices.Sorted(maps.Keys(m.Problems)) {
		if slices.Contains(stages, m.Problems[id].Stage) {
			found = append(found, m.Problems[id])
		}
	}
	return found
}

// Machines finds those that do not work. One works when its Node is ready, has
// a network and no start-up taint, and runs the DaemonSets that belong on it.
func (j Judge) Machines(machines []Machine) Machines {
	standing := Machines{Problems: map[string]Problem{}}
	if j.Waived {
		return standing
	}
	excused := map[string]bool{}
	if j.Record != nil {
		for _, id := range j.Record.Broken {
			excused[id] = true
		}
	}
	nodes := make([]kube.Node, len(machines)) // with no name where there is none
	for i, machine := range machines {
		nodes[i], _ = j.Cluster.NodeOf(machine.ID)
	}
	missing := j.missingDaemons(machines, nodes)
	var failing []Problem
	for i, machine := range machines {
		problem, found := j.problemOf(machine, &nodes[i], missing[machine.ID])
		if !found || excused[machine.ID] {
			continue
		}
		standing.Problems[machine.ID] = problem
		if problem.Stage == Failing && !machine.Master {
			failing = append(failing, problem)
		}
	}
	if failTogether(failing, machines) {
		standing.Together = failing
	}
	return standing
}

func (j Judge) problemOf(machine Machine, node *kube.Node, missingDaemon string) (Problem, bool) {
	problem := Problem{Machine: machine, Stage: Starting}
	joined := node.Name != ""
	hasWorked := j.Record != nil && machine.LaunchedAt.Before(j.Record.WorkedBefore)
	switch {
	case !joined && hasWorked:
		problem.Stage, problem.Reason = Failing, "has lost its Node"
		return problem, true
	case !joined:
		if j.Now.Sub(machine.LaunchedAt) > TimeToJoin {
			problem.Stage = NeverJoined
		}
		problem.Reason = "has not joined the cluster"
		return problem, true
	case node.Silent:
		problem.Reason = "has stopped reporting to the API"
	case !node.Ready:
		problem.Reason = "is not ready"
	case node.Unfit != "":
		problem.Reason = node.Unfit
	case missingDaemon != "":
		problem.Reason = "has no ready pod of " + missingDaemon
	default:
		return problem, false
	}
	if hasWorked || node.Silent || j.Now.Sub(node.CreatedAt) > timeToWork {
		problem.Stage = Failing
	}
	return problem, true
}

// missingDaemons names, by instance, a DaemonSet that should have a ready pod there and has none.
// One that is not critical may lack some, once it has worked on a machine that stays.
func (j Judge) missingDaemons(machines []Machine, nodes []kube.Node) map[string]string {
	missing := map[string]string{}
	for _, set := range j.Cluster.DaemonSets() {
		if j.Record == nil && !set.Critical { // it may have been broken all along
			continue
		}
		if set.Workload == kube.KubeletPatchSet { // no node needs it to work, and it has a gate of its own
			continue
		}
		broken := j.brokenAtStart(set.Workload)
		var lacking []Machine
		serving, proven := 0, false
		for i, machine := range machines {
			switch node := &nodes[i]; {
			case !node.Ready:
			case j.Cluster.DaemonServes(set.Workload, node.Name):
				serving, proven = serving+1, proven || !machine.Outgoing && !machine.Master
			case !broken.Everywhere && !slices.Contains(broken.Groups, machine.Group) && set.BelongsOn(*node):
				lacking = append(lacking, machine)
			}
		}
		few := len(lacking)-broken.Nodes <= (serving+len(lacking))/4
		for _, machine := range lacking {
			tolerated := !set.Critical && few && (proven || machine.Outgoing)
			if !tolerated && (missing[machine.ID] == "" || set.Critical) {
				missing[machine.ID] = set.Title()
			}
		}
	}
	return missing
}

func (j Judge) brokenAtStart(set kube.Workload) BrokenDaemons {
	if j.Record == nil {
		return BrokenDaemons{}
	}
	return j.Record.Daemons[set.Title()]
}

// failTogether takes several nodes for a common cause if they are over a tenth of all, or most of one group.
func failTogether(failing []Problem, machines []Machine) bool {
	if len(failing) < 2 {
		return false
	}
	nodes, size, failingIn := 0, map[string]int{}, map[string]int{}
	for _, machine := range machines {
		if !machine.Master {
			nodes++
			size[machine.Group]++
		}
	}
	for _, problem := range failing {
		failingIn[problem.Group]++
		if count := failingIn[problem.Group]; count > 1 && 2*count > size[problem.Group] {
			return true
		}
	}
	return 10*len(failing) > nodes
}

// silenceIsCommon is failTogether for where only Nodes are known. It also holds if no node is left to take a pod.
func (j Judge) silenceIsCommon() bool {
	var nodes []Machine
	var silent []Problem
	room := false
	for _, node := range j.Cluster.Nodes() {
		if node.Mark == kube.Retiring || j.Record != nil && slices.Contains(j.Record.Broken, node.InstanceID) {
			continue
		}
		machine := Machine{ID: node.Name, Group: node.Labels[instanceGroupLabel], Master: node.Master}
		nodes, room = append(nodes, machine), room || node.Ready && !node.Master
		if node.Silent && !node.Master {
			silent = append(silent, Problem{Machine: machine})
		}
	}
	return failTogether(silent, nodes) || len(silent) > 0 && !room
}

// CommonCause sums up nodes that fail together.
func CommonCause(together []Problem) string {
	alike := map[string]int{}
	usual := ""
	for _, problem := range together {
		if alike[problem.Reason]++; alike[problem.Reason] > alike[usual] {
			usual = problem.Reason
		}
	}
	which := "each"
	if alike[usual] < len(together) {
		which = fmt.Sprintf("each of %d", alike[usual])
	}
	return fmt.Sprintf("%d nodes are failing together (%s %s), so they have a common cause, which replacing them would not cure", len(together), which, usual)
}

// CommonCauseHint says where to look for it.
const CommonCauseHint = "find what they share: the API's DNS name, an admission policy, security groups or the network plugin"

// passingFor outlasts the time that nodes take to find new masters, and a DaemonSet to restart a pod.
const passingFor = 3 * time.Minute

// Lasting tells nodes that stay down from one failure that follows another. Its zero value has seen none.
type Lasting struct{ since map[string]time.Time }

// Lasts takes in the nodes that fail together now, and reports whether several have done so for longer than passes by itself.
func (l *Lasting) Lasts(together []Problem, now time.Time, patience time.Duration) bool {
	since, lasting := make(map[string]time.Time, len(together)), 0
	for _, problem := range together {
		since[problem.ID] = cmp.Or(l.since[problem.ID], now)
		if now.Sub(since[problem.ID]) >= min(passingFor, patience) {
			lasting++
		}
	}
	l.since = since
	return lasting > 1
}
