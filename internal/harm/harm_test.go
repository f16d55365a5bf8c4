package harm

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"rotator/internal/kube"
)

var (
	start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	now   = start.Add(time.Hour)
	web   = workload(kube.Deployment, "web")
	cni   = workload(kube.DaemonSet, "cni")
)

func workload(kind, name string) kube.Workload {
	return kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: "shop", Name: name}}
}

// picture is a cluster whose machine i-N has the Node i-N.
type picture struct {
	kube.Index
	machines []Machine
	record   *Record
	pods     int
}

func withNodes(count int) *picture {
	p := &picture{}
	for range count {
		p.launch("nodes", start.Add(-time.Hour))
	}
	return p
}

func (p *picture) launch(group string, at time.Time) string {
	id := fmt.Sprint("i-", len(p.machines))
	p.machines = append(p.machines, Machine{ID: id, Group: group, LaunchedAt: at})
	p.PutNode(kube.Node{Name: id, InstanceID: id, Ready: true, CreatedAt: at, ReadyAt: at})
	return id
}

func (p *picture) edit(id string, change func(*kube.Node)) {
	node, _ := p.Node(id)
	change(&node)
	p.PutNode(node)
}

func (p *picture) silence(ids ...string) {
	for _, id := range ids {
		p.edit(id, func(node *kube.Node) { node.Ready, node.Silent = false, true })
	}
}

func (p *picture) run(w kube.Workload, node string) kube.Pod {
	p.pods++
	name := fmt.Sprintf("%s-%03d", w.Name, p.pods)
	pod := kube.Pod{Ref: kube.Ref{Namespace: "shop", Name: name}, UID: name, Workload: w, Node: node, Ready: true, Labels: labels.Set{"app": w.Name}}
	p.PutPod(pod)
	return pod
}

// deploy spreads a workload's ready pods over the nodes.
func (p *picture) deploy(w kube.Workload, replicas, ready int) {
	p.PutController(kube.Controller{Workload: w, Replicas: replicas})
	for i := range ready {
		p.run(w, p.machines[i%len(p.machines)].ID)
	}
}

func (p *picture) deployDaemons(critical bool) {
	p.PutController(kube.Controller{Workload: cni, Critical: critical, BelongsOn: func(node kube.Node) bool { return node.Labels["gpu"] == "" }})
	for _, machine := range p.machines {
		p.run(cni, machine.ID)
	}
}

func (p *picture) breakPods(w kube.Workload, count int) {
	for _, pod := range p.PodsOf(w)[:count] {
		pod.Ready = false
		p.PutPod(pod)
	}
}

func (p *picture) judge() Judge {
	return Judge{Cluster: p, Record: p.record, Now: now, BalancerDelay: 30 * time.Second}
}

func (p *picture) begin() { p.record, _ = p.judge().Begin(p.machines, start) }

func (p *picture) lastPod(w kube.Workload) kube.Pod { return p.PodsOf(w)[len(p.PodsOf(w))-1] }

func TestImpliedBudget(t *testing.T) {
	for _, test := range []struct {
		name                              string
		replicas, readyAtStart, sinceDown int
		mayGo                             bool
	}{
		{"one replica", 1, 1, 0, true},
		{"two, whole", 2, 2, 0, true},
		{"two, one down", 2, 2, 1, false},
		{"three, one down", 3, 3, 1, false},
		{"eight, one down", 8, 8, 1, true},
		{"eight, a quarter down", 8, 8, 2, false},
		{"three, of which one never ran", 3, 2, 0, true},
		{"three, of which two never ran", 3, 1, 0, false},
	} {
		p := withNodes(3)
		p.deploy(web, test.replicas, test.readyAtStart)
		p.begin()
		p.breakPods(web, test.sinceDown)
		if err := p.judge().MayEvict(p.lastPod(web)); (err == nil) != test.mayGo {
			t.Errorf("%s: %v", test.name, err)
		}
		if err := p.judge().MayEvict(p.PodsOf(web)[0]); test.sinceDown > 0 && err != nil {
			t.Errorf("%s: a pod that is not ready may not go: %v", test.name, err)
		}
		p.PutBudget(kube.Budget{Ref: web.Ref, Selector: labels.SelectorFromSet(labels.Set{"app": "web"})})
		if err := p.judge().MayEvict(p.lastPod(web)); err != nil {
			t.Errorf("%s, with a budget of its own: %v", test.name, err)
		}
	}
}

func TestWhichEvictionsNeedNotWaitForEachOther(t *testing.T) {
	for name, test := range map[string]struct {
		kind   string
		budget bool
		going  int
		want   bool
	}{
		"under a budget": {kube.Deployment, true, 2, true},
		"with none":      {kube.Deployment, false, 2, false},
		"the last ones":  {kube.Deployment, true, 3, false},
		"in order":       {kube.StatefulSet, true, 2, false},
	} {
		p, load := withNodes(3), workload(test.kind, "web")
		if p.deploy(load, 3, 3); test.budget {
			p.PutBudget(kube.Budget{Ref: load.Ref, Selector: labels.Everything()})
		}
		if got := p.judge().LeavesToBudget(p.PodsOf(load)[:test.going]); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnOverrideThatNamesOneWorkloadSparesTheOthers(t *testing.T) {
	p, db := withNodes(3), workload(kube.Deployment, "db")
	p.deploy(web, 2, 2)
	p.deploy(db, 2, 2)
	p.begin()
	p.breakPods(web, 1)
	p.breakPods(db, 1)
	judge := p.judge()
	judge.Expendable = []string{"shop/web"}
	if judge.MayEvict(p.lastPod(web)) != nil || judge.MayEvict(p.lastPod(db)) == nil {
		t.Errorf("web got %v, and db %v", judge.MayEvict(p.lastPod(web)), judge.MayEvict(p.lastPod(db)))
	}
	if excess := judge.Excess([]kube.Pod{p.lastPod(web), p.lastPod(db)}); len(excess) != 1 || excess[0].Workload != db {
		t.Errorf("the excess is %v", excess)
	}
	if worse := judge.Worse(); len(worse) != 1 || worse[0].Workload != db || len(judge.Unwaived().Worse()) != 2 {
		t.Errorf("worse are %v, and without the override %v", worse, judge.Unwaived().Worse())
	}
}

func TestPodsThatWereNeverMadeCountAsDown(t *testing.T) {
	for _, w := range []kube.Workload{web, workload("CloneSet", "web")} {
		p := withNodes(3)
		p.deploy(w, 3, 3)
		p.begin()
		p.RemovePod(p.PodsOf(w)[0])
		if p.judge().MayEvict(p.lastPod(w)) == nil {
			t.Errorf("a second pod of %s may go", w.Title())
		}
	}
}

func TestWorse(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*picture)
		want   string
	}{
		"as it was":              {func(*picture) {}, "[]"},
		"a pod is down":          {func(p *picture) { p.breakPods(web, 1) }, "[Deployment shop/web has 2 of 3 ready]"},
		"a pod is absent":        {func(p *picture) { p.RemovePod(p.lastPod(web)) }, "[Deployment shop/web has 2 of 3 ready (its controller has not made all its pods)]"},
		"scaled up":              {func(p *picture) { p.deploy(web, 9, 0) }, "[]"},
		"scaled down":            {func(p *picture) { p.deploy(web, 2, 0); p.RemovePod(p.lastPod(web)) }, "[]"},
		"a node is down":         {func(p *picture) { p.breakPods(web, 1); p.silence("i-0") }, "[]"},
		"another is born broken": {func(p *picture) { p.deploy(workload(kube.Deployment, "typo"), 2, 0) }, "[]"},
	} {
		p := withNodes(3)
		p.deploy(web, 3, 3)
		p.begin()
		if test.change(p); fmt.Sprint(p.judge().Worse()) != test.want {
			t.Errorf("%s: got %v, want %s", name, p.judge().Worse(), test.want)
		}
	}
}

func TestTheRecordOnlyRises(t *testing.T) {
	p := withNodes(3)
	p.deploy(web, 2, 2)
	p.begin()
	first := p.record
	p.deploy(web, 5, 2)
	crashing := p.run(web, "i-0")
	crashing.CrashedAt = now.Add(-time.Minute)
	p.PutPod(crashing)
	p.record = p.judge().Raised([]kube.Workload{web})
	p.breakPods(web, 4)
	if p.record = p.judge().Raised([]kube.Workload{web}); p.record.Serving[web.Title()] != 4 || first.Serving[web.Title()] != 2 {
		t.Errorf("it went from %v to %v", first.Serving, p.record.Serving)
	}
}

func TestWhetherANewMachineWorks(t *testing.T) {
	young, old := now.Add(-time.Minute), now.Add(-20*time.Minute)
	for name, test := range map[string]struct {
		launchedAt time.Time
		change     func(p *picture, id string)
		reason     string
		stage      Stage
	}{
		"with its plugin":      {young, func(p *picture, id string) { p.run(cni, id) }, "", 0},
		"that needs none":      {young, func(p *picture, id string) { p.edit(id, func(n *kube.Node) { n.Labels = labels.Set{"gpu": "yes"} }) }, "", 0},
		"without it yet":       {young, func(*picture, string) {}, "has no ready pod of DaemonSet shop/cni", Starting},
		"without it for long":  {old, func(*picture, string) {}, "has no ready pod of DaemonSet shop/cni", Failing},
		"with no network":      {young, func(p *picture, id string) { p.edit(id, func(n *kube.Node) { n.Unfit = "has no network" }) }, "has no network", Starting},
		"silent":               {young, func(p *picture, id string) { p.silence(id) }, "has stopped reporting to the API", Failing},
		"booting":              {young, func(p *picture, id string) { p.RemoveNode(kube.Node{Name: id}) }, "has not joined the cluster", Starting},
		"whose nodeup gave up": {old, func(p *picture, id string) { p.RemoveNode(kube.Node{Name: id}) }, "has not joined the cluster", NeverJoined},
	} {
		p := withNodes(8)
		p.deployDaemons(true)
		p.begin()
		id := p.launch("nodes", test.launchedAt)
		test.change(p, id)
		if got := p.judge().Machines(p.machines).Problems[id]; got.Reason != test.reason || got.Stage != test.stage {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAnOrdinaryDaemonSetMustWorkOnTheCanaryAndThenOnMost(t *testing.T) {
	p := withNodes(8)
	p.deployDaemons(false)
	p.begin()
	for i := range p.machines {
		p.machines[i].Outgoing = true
	}
	failing := func() []string { return slices.Sorted(maps.Keys(p.judge().Machines(p.machines).Problems)) }
	canary := p.launch("nodes", now)
	if got := failing(); !slices.Equal(got, []string{canary}) {
		t.Errorf("before it works on the canary: %v", got)
	}
	p.run(cni, canary)
	for lacking := 1; lacking <= 4; lacking++ {
		if p.launch("nodes", now); (len(failing()) > 0) != (lacking == 4) {
			t.Errorf("with %d nodes lacking it: %v", lacking, failing())
		}
	}
}

func TestNodesThatFailTogether(t *testing.T) {
	for name, test := range map[string]struct {
		nodes, ingress int
		silent         []string
		together       bool
	}{
		"the only node":        {1, 0, []string{"i-0"}, false},
		"one of six":           {6, 0, []string{"i-0"}, false},
		"two of six":           {6, 0, []string{"i-0", "i-1"}, true},
		"two of fifty":         {50, 0, []string{"i-0", "i-1"}, false},
		"all of a small group": {50, 2, []string{"i-50", "i-51"}, true},
	} {
		p := withNodes(test.nodes)
		for range test.ingress {
			p.launch("ingress", start.Add(-time.Hour))
		}
		p.begin()
		p.silence(test.silent...)
		if got := p.judge().Machines(p.machines); (len(got.Together) > 0) != test.together || len(got.Problems) != len(test.silent) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestNodesThatWereDeletedFailTogether(t *testing.T) {
	p := withNodes(4)
	p.begin()
	p.ReplaceNodes(nil)
	if cause := CommonCause(p.judge().Machines(p.machines).Together); !strings.Contains(cause, "4 nodes are failing together (each has lost its Node)") {
		t.Error(cause)
	}
}

func TestOnlyTheSameNodesLast(t *testing.T) {
	failing := func(ids ...string) (problems []Problem) {
		for _, id := range ids {
			problems = append(problems, Problem{Machine: Machine{ID: id}})
		}
		return problems
	}
	var l Lasting
	for minute, step := range []struct {
		ids   []string
		lasts bool
	}{{[]string{"a", "b"}, false}, {[]string{"b", "c"}, false}, {[]string{"c", "d"}, false}, {[]string{"c", "d"}, false}, {[]string{"c", "d"}, false}, {[]string{"c", "d"}, true}} {
		if got := l.Lasts(failing(step.ids...), now.Add(time.Duration(minute)*time.Minute), time.Hour); got != step.lasts {
			t.Errorf("at minute %d: %t", minute, got)
		}
	}
}

func TestALocalServiceKeepsTargets(t *testing.T) {
	p := withNodes(2)
	p.deployDaemons(false)
	p.PutService(kube.Service{Ref: cni.Ref, Selector: labels.SelectorFromSet(labels.Set{"app": "cni"}), ByNodes: true, Local: true})
	mayLeave := func() (ids []string) {
		balancers := p.judge().Balancers(Leaving{})
		for _, id := range []string{"i-0", "i-1"} {
			if balancers.Exclude(id) == nil {
				ids = append(ids, id)
			}
		}
		return ids
	}
	if got := mayLeave(); len(got) != 1 {
		t.Errorf("of the only two targets, %v may leave", got)
	}
	fresh := p.run(cni, p.launch("nodes", now.Add(-time.Minute)))
	fresh.ReadyAt = now.Add(-time.Second)
	if p.PutPod(fresh); len(mayLeave()) != 0 {
		t.Errorf("%v may leave before the load balancer uses the replacement", mayLeave())
	}
	fresh.ReadyAt = now.Add(-time.Minute)
	if p.PutPod(fresh); len(mayLeave()) != 1 {
		t.Errorf("of three targets, %v may leave", mayLeave())
	}
}

func TestANodeThatWorkedIsMissedWhenItsNodeGoes(t *testing.T) {
	p := withNodes(0)
	p.begin()
	for minute := range 3 {
		p.launch("nodes", now.Add(time.Duration(minute-5)*time.Minute))
	}
	p.RemoveNode(kube.Node{Name: "i-2"})
	p.record = p.judge().Seen(p.machines)
	p.ReplaceNodes(nil)
	if standing := p.judge().Machines(p.machines); len(standing.Together) != 2 || standing.Problems["i-2"].Stage != Starting {
		t.Errorf("of two that worked and one that was booting: %+v", standing)
	}
}

func TestAnOperatorsPodThatWasEvictedIsOwed(t *testing.T) {
	cache := workload("CloneSet", "cache")
	for evicted, want := range map[bool]int{false: 0, true: 1} {
		p := withNodes(1)
		pod := p.run(cache, "i-0")
		if p.begin(); evicted {
			p.record = p.judge().Evicted(pod)
		}
		if p.RemovePod(pod); len(p.judge().Worse()) != want {
			t.Errorf("evicted %t: %v", evicted, p.judge().Worse())
		}
		p.run(cache, "i-0")
		if owed := p.judge().Seen(p.machines).Owed; len(owed) > 0 {
			t.Errorf("it is whole again, and %v are owed", owed)
		}
	}
}

func TestAPodThatCouldNotComeBackStays(t *testing.T) {
	db := workload(kube.StatefulSet, "db")
	p := withNodes(3)
	p.deploy(db, 8, 8)
	p.PutController(kube.Controller{Workload: db, Replicas: 8, InOrder: true})
	p.begin()
	pods := p.PodsOf(db)
	pods[3].Ready = false
	p.PutPod(pods[3])
	if before, after := p.judge().MayEvict(pods[2]), p.judge().MayEvict(pods[4]); before != nil || after == nil {
		t.Errorf("before the unready pod: %v; after it: %v", before, after)
	}
	p.PutController(kube.Controller{Workload: db, Replicas: 8, NamesNode: true})
	if p.judge().MayDrain(pods[0]) == nil {
		t.Error("a pod that names its node may be drained")
	}
}
