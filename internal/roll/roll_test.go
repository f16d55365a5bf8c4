package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/roll/schedule"
	"rotator/pkg/cloud"
)

// cluster is one group of two stale nodes with a pod each. It replaces a node at once, and logs what it is asked.
// The embedded interfaces are nil, so a call that a roll of such a group has no reason to make panics.
type cluster struct {
	kube.Index
	unexpected

	mu       sync.Mutex
	machines []Machine
	log      []string
	surveys  int
	onWrite  func(entry string) error // may refuse it
	launches string                   // why new nodes are stale, or ""
}

type unexpected struct {
	Cloud
	KubeWriter
	Rotation
}

func newCluster() *cluster {
	c := &cluster{launches: "old"}
	for range 2 {
		id := c.launch()
		c.PutPod(kube.Pod{Ref: kube.Ref{Name: "on-" + id}, UID: id, Node: id, Workload: kube.Workload{Kind: "Deployment"}})
	}
	c.launches = ""
	return c
}

func (c *cluster) launch() string {
	id := fmt.Sprint("n", len(c.machines))
	c.machines = append(c.machines, Machine{Instance: cloud.Instance{ID: id, Group: "nodes", InstanceGroup: "nodes", State: cloud.Running}, Role: kops.Node, Stale: c.launches})
	c.PutNode(kube.Node{Name: id, InstanceID: id, Ready: true})
	return id
}

func (c *cluster) write(verb string, ids []string, apply func(*Machine)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := strings.TrimSpace(verb + " " + strings.Join(ids, " "))
	if c.onWrite != nil {
		if err := c.onWrite(entry); err != nil {
			return err
		}
	}
	c.log = append(c.log, entry)
	for i := range c.machines {
		if apply != nil && slices.Contains(ids, c.machines[i].ID) {
			apply(&c.machines[i])
		}
	}
	return nil
}

func (c *cluster) mark(verb, name string, mark kube.NodeMark) error {
	return c.write(verb, []string{name}, func(*Machine) { c.PutNode(kube.Node{Name: name, InstanceID: name, Ready: true, Mark: mark}) })
}

func (c *cluster) Detach(_ context.Context, _ string, ids []string) error {
	return c.write("detach", ids, func(machine *Machine) { machine.Detached = true; c.launch() })
}

func (c *cluster) Terminate(_ context.Context, ids []string) error {
	return c.write("terminate", ids, func(machine *Machine) { machine.State = cloud.Terminated })
}

func (c *cluster) MarkNode(_ context.Context, name string, mark kube.NodeMark) error {
	return c.mark(map[kube.NodeMark]string{kube.Avoided: "avoid", kube.Retiring: "cordon"}[mark], name, mark)
}

func (c *cluster) ReinstateNode(_ context.Context, name string) error {
	return c.mark("uncordon", name, kube.Unmarked)
}

func (c *cluster) Evict(_ context.Context, pod kube.Pod) error {
	return c.write("evict", []string{pod.Node}, func(*Machine) { c.RemovePod(pod) })
}

func (c *cluster) Survey(context.Context) (Roster, error) {
	c.surveys++
	group := Group{Group: cloud.Group{Name: "nodes", InstanceGroup: "nodes", Desired: 2}, Role: kops.Node}
	return Roster{Groups: []Group{group}, Machines: slices.Clone(c.machines)}, nil
}

func (c *cluster) Ending(_ context.Context, machines []Machine) error {
	return c.write("record", schedule.IDs(machines), nil)
}

func (c *cluster) LivePodsOn(_ context.Context, node string) ([]kube.Pod, error) {
	return c.PodsOn(node), nil
}

func (c *cluster) Guard(context.Context) error                     { return c.write("guard", nil, nil) }
func (c *cluster) CanEvict(context.Context, kube.Pod) error        { return kube.ErrBudget }
func (c *cluster) HeldNodes(context.Context) ([]string, error)     { return nil, nil }
func (c *cluster) CriticalNodes(context.Context) ([]string, error) { return nil, nil }
func (c *cluster) Judge() harm.Judge                               { return harm.Judge{Cluster: c, Now: time.Now()} }
func (c *cluster) Ended([]Machine)                                 {}
func (c *cluster) Count(string, int, int)                          {}
func (c *cluster) Waiting(string)                                  {}
func (c *cluster) Info(string)                                     {}
func (c *cluster) Warn(string)                                     {}

func (c *cluster) roller() *Roller {
	return &Roller{Cloud: c, Kube: c, Progress: c, Rotation: c, Pace: Pace{MaxSurge: intstr.FromInt32(1), Patience: 30 * time.Second}}
}

func (c *cluster) roll(ctx context.Context, ask permit.Func) error {
	r := c.roller()
	r.Permit = ask
	return c.rollWith(ctx, r)
}

func (c *cluster) rollWith(ctx context.Context, r *Roller) error {
	roster, _ := c.Survey(ctx)
	return r.Nodes(ctx, roster)
}

// story leaves out the guards and the marks, whose number and order do not matter.
func (c *cluster) story() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(c.log), func(entry string) bool { return entry == "guard" || strings.HasPrefix(entry, "avoid") }), ", ")
}

const (
	firstNode  = "detach n0, cordon n0, evict n0, record n0, terminate n0"
	secondNode = "detach n1, cordon n1, evict n1, record n1, terminate n1"
)

func TestWhatARollWrites(t *testing.T) {
	refuse := func(refused string, times int, err error) func(string) error {
		return func(entry string) error {
			if entry != refused || times == 0 {
				return nil
			}
			times--
			return err
		}
	}
	const always = -1
	for name, c := range map[string]struct {
		onWrite    func(string) error
		pauseAfter string
		story      string
		ends       fault.Kind
	}{
		"all is well":                  {story: firstNode + ", " + secondNode, ends: fault.None},
		"a passing failure":            {onWrite: refuse("detach n1", 2, errors.New("throttled")), story: firstNode + ", " + secondNode, ends: fault.None},
		"the guard refuses":            {onWrite: refuse("guard", always, fault.Refused.Errorf("drifted")), ends: fault.Refused},
		"no record, so no termination": {onWrite: refuse("record n0", always, fault.Locked.Errorf("lost")), story: "detach n0, cordon n0, evict n0", ends: fault.Locked},
		"a budget stays closed":        {onWrite: refuse("evict n0", always, kube.ErrBudget), story: "detach n0, cordon n0, uncordon n0", ends: fault.Failed},
		"a pause during the guard":     {pauseAfter: "guard", ends: fault.Paused},
		"a pause during a boot":        {pauseAfter: "detach n0", story: "detach n0", ends: fault.Paused},
		"a pause during a drain":       {pauseAfter: "cordon n0", story: firstNode, ends: fault.Paused},
		"a pause during a stuck drain": {onWrite: refuse("evict n0", always, kube.ErrBudget), pauseAfter: "cordon n0", story: "detach n0, cordon n0, uncordon n0", ends: fault.Paused},
		"a pause during the last":      {pauseAfter: "cordon n1", story: firstNode + ", " + secondNode, ends: fault.None},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newCluster()
			cluster.onWrite = c.onWrite
			err := cluster.roll(t.Context(), func(permit.Disruption) (answer permit.Answer) {
				if slices.Contains(cluster.log, c.pauseAfter) {
					answer.Stop = errors.New("paused")
				}
				return answer
			})
			if cluster.story() != c.story || fault.KindOf(err) != c.ends {
				t.Errorf("%s: %s: %v", name, cluster.story(), err)
			}
		})
	}
}

func TestOtherWorkIsDoneOnceWhileTheFirstMachineBoots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		r := c.roller()
		r.Meanwhile = func() { _ = c.write("other", nil, nil) }
		want := strings.Replace(firstNode, ", ", ", other, ", 1) + ", " + secondNode
		if err := c.rollWith(t.Context(), r); err != nil || c.story() != want {
			t.Errorf("%s: %v", c.story(), err)
		}
	})
}

func TestTheCallersGuardServesOnlyWhileItIsFresh(t *testing.T) {
	for age, first := range map[time.Duration]string{time.Second: "detach n0", 2 * time.Second: "guard"} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster()
			r := c.roller()
			r.GuardedAt = time.Now().Add(-age)
			if err := c.rollWith(t.Context(), r); err != nil || c.log[0] != first {
				t.Errorf("after %v: %v: %v", age, c.log, err)
			}
		})
	}
}

func TestARollThatStandsByLeavesTheCloudInPeace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, opens := newCluster(), time.Now().Add(time.Hour)
		c.onWrite = func(entry string) error {
			if entry != "guard" && time.Now().Before(opens) {
				t.Errorf("before the window: %s", entry)
			}
			return nil
		}
		err := c.roll(t.Context(), func(permit.Disruption) (answer permit.Answer) {
			if time.Now().Before(opens) {
				answer.NotNow = "the window"
			}
			return answer
		})
		if err != nil || c.story() != firstNode+", "+secondNode || c.surveys > int(time.Hour/guardEvery)+10 {
			t.Errorf("after %d surveys, %s: %v", c.surveys, c.story(), err)
		}
	})
}

func TestARollThatGoesInCirclesStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		c.launches = "old again"
		if err := c.roll(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "keep having to be replaced") {
			t.Errorf("got %v", err)
		}
	})
}
