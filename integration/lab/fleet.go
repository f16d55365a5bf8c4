package lab

import (
	"context"
	"errors"
	"log"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/follow"
	"rotator/integration/lab/master"
	"rotator/integration/lab/network"
	"rotator/integration/lab/report"
)

// errTerminated is why a machine shuts down in good order. For any other cause it is killed.
var errTerminated = errors.New("the instance was terminated")

// firstMasterHost leaves the lower addresses of a lab's block to its own services.
const firstMasterHost = 10

// fleet is the machines of the instances that are running.
type fleet struct {
	mu       sync.Mutex
	machines map[string]*machine
	// terminated has the IDs of the instances whose machines have shut down.
	terminated sync.Map
	// volumes has, for each master group, a lock that the instance with its etcd volume holds.
	volumes map[string]chan struct{}
}

// machine is one instance, from boot to shutdown.
type machine struct {
	cloud.Instance
	role, group string
	// replacement is false for the lab's first instances.
	replacement bool
	stop        context.CancelCauseFunc
	stopped     chan struct{}

	// These are guarded by the fleet's lock.
	registered bool
	api        network.Dialer
}

// seats gives each master group an address and a volume.
func (l *lab) seats() []master.Seat {
	var seats []master.Seat
	for i, group := range l.groups()[:l.Masters] {
		seats = append(seats, master.Seat{Name: group.Name, IP: l.block.IP(firstMasterHost + i), Volume: l.dir.path(workDir, "etcd", group.Name)})
	}
	return seats
}

// takeVolume waits until a master's predecessor has shut down.
func (l *lab) takeVolume(ctx context.Context, m *machine) (release func(), err error) {
	l.waiting(m, "another instance has the etcd volume")
	select {
	case l.fleet.volumes[m.group] <- struct{}{}:
		return func() { <-l.fleet.volumes[m.group] }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// watchCloud boots each instance that appears, and shuts down each that goes.
func (l *lab) watchCloud(ctx context.Context) {
	l.fleet.mu.Lock()
	l.fleet.machines, l.fleet.volumes = map[string]*machine{}, map[string]chan struct{}{}
	for _, seat := range l.seats() {
		l.fleet.volumes[seat.Name] = make(chan struct{}, 1)
	}
	l.fleet.mu.Unlock()

	for generation := 0; ctx.Err() == nil; {
		snapshot, err := l.moto.Next(ctx, generation)
		if err != nil {
			follow.Sleep(ctx, follow.Pace)
			continue
		}
		l.reconcile(ctx, snapshot.Instances, generation > 0)
		generation = snapshot.Generation
	}
}

func (l *lab) reconcile(ctx context.Context, instances []cloud.Instance, replacement bool) {
	l.fleet.mu.Lock()
	defer l.fleet.mu.Unlock()
	running := map[string]bool{}
	for _, instance := range instances {
		if instance.Tags["KubernetesCluster"] != ClusterName {
			continue
		}
		running[instance.ID] = true
		m := l.fleet.machines[instance.ID]
		if m == nil {
			m = l.launch(ctx, instance, replacement)
			l.fleet.machines[instance.ID] = m
		}
		// kOps names the API's target group after its protocol.
		m.registered = slices.ContainsFunc(instance.TargetGroups, func(name string) bool { return strings.HasPrefix(name, "tcp-") })
		l.balance(m)
	}
	for id, m := range l.fleet.machines {
		if !running[id] {
			delete(l.fleet.machines, id)
			l.terminate(ctx, m)
		}
	}
}

// balance needs the fleet's lock.
func (l *lab) balance(m *machine) {
	l.service.Set(m.ID, m.api, m.api != nil)
	l.loadBalancer.Set(m.ID, m.api, m.api != nil && m.registered)
}

// offerAPI tells the balancers where a master's API server is ready, or with nil that it no longer is.
func (l *lab) offerAPI(m *machine, api network.Dialer) {
	l.fleet.mu.Lock()
	defer l.fleet.mu.Unlock()
	m.api = api
	l.balance(m)
}

func (l *lab) launch(ctx context.Context, instance cloud.Instance, replacement bool) *machine {
	m := &machine{Instance: instance, replacement: replacement, role: report.Node, group: instance.Tags["kops.k8s.io/instancegroup"], stopped: make(chan struct{})}
	if l.fleet.volumes[m.group] != nil {
		m.role = report.Master
	}
	log.Printf("%s: launched in %s", m.ID, m.group)
	l.meter.Launched(report.Instance{ID: m.ID, Role: m.role, Group: m.group, PrivateIP: m.PrivateIP, Launched: m.LaunchTime})
	ctx, m.stop = context.WithCancelCause(ctx)
	l.tasks.Go(func() {
		defer close(m.stopped)
		if replacement && !follow.Sleep(ctx, l.BootTime) {
			return
		}
		if err := l.boot(ctx, m); err != nil && ctx.Err() == nil {
			l.waiting(m, "failed: "+err.Error())
		}
	})
	return m
}

// terminate shuts a machine down, then deletes its Node as the cloud controller manager would.
func (l *lab) terminate(ctx context.Context, m *machine) {
	log.Printf("%s: terminated", m.ID)
	l.meter.Instance(m.ID, func(i *report.Instance) { i.Terminated = time.Now() })
	m.stop(errTerminated)
	l.tasks.Go(func() {
		<-m.stopped
		log.Printf("%s: shut down", m.ID)
		l.fleet.terminated.Store(m.ID, true)
		_ = follow.Retry(ctx, follow.Pace, func() error {
			if err := l.admin.CoreV1().Nodes().Delete(ctx, m.ID, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	})
}

// crashMasters kills the programs of every master for good. Their instances go on running.
func (l *lab) crashMasters() {
	var crashed []*machine
	l.fleet.mu.Lock()
	for _, m := range l.fleet.machines {
		if m.role == report.Master {
			log.Printf("%s: crashed", m.ID)
			m.stop(errors.New("the control plane was crashed"))
			crashed = append(crashed, m)
		}
	}
	l.fleet.mu.Unlock()
	for _, m := range crashed {
		<-m.stopped
		_ = l.moto.SetHealthy(context.Background(), m.ID, false) // the lab ends if moto does
	}
}

// waiting records why a machine has not finished booting.
func (l *lab) waiting(m *machine, why string) {
	l.meter.Instance(m.ID, func(i *report.Instance) {
		if i.Waiting != why {
			log.Printf("%s: %s", m.ID, why)
		}
		i.Waiting = why
	})
}
