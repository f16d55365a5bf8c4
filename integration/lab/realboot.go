package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/network"
	"rotator/integration/lab/realmachine"
	"rotator/integration/lab/report"
)

// uninitializedTaint keeps pods off a Node until the cloud controller has seen it.
const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// bootReal runs a real machine until ctx ends. The lab does only what AWS and its controller would.
func (l *lab) bootReal(ctx context.Context, m *machine) error {
	spec := realmachine.Spec{Instance: m.Instance, Role: "nodes." + ClusterName, Dir: l.dir.Instance(m.ID)}
	if err := l.insist(ctx, m, func() (err error) {
		spec.UserData, err = l.aws.UserData(ctx, m.ID)
		return err
	}); err != nil {
		return err
	}
	if m.role == report.Master {
		spec.Role = "masters." + ClusterName
		release, err := l.takeVolume(ctx, m)
		if err != nil {
			return err
		}
		defer release()
		if err := l.insist(ctx, m, func() (err error) {
			spec.Volumes, err = l.real.AttachVolumes(ctx, m.Instance)
			return err
		}); err != nil {
			return err
		}
	}
	if m.role == report.Node && !m.replacement {
		// nodeup doubles its wait for kops-controller with each try, which could double the time that the lab takes to start.
		if err := l.insist(ctx, m, func() error { return network.Dialer(l.real.controllers.Dial).Check(ctx) }); err != nil {
			return err
		}
	}
	if l.EtcdManager == "" {
		// The real one keeps its peers' names in /etc/hosts.
		for _, volume := range spec.Volumes {
			defer l.real.names.Add(volume.MemberName()+".internal."+ClusterName, m.PrivateIP, 0)()
		}
	}

	booted := l.real.NewMachine(spec)
	defer func() {
		if errors.Is(context.Cause(ctx), errTerminated) {
			booted.ShutDown()
		}
		booted.Stop()
	}()
	l.waiting(m, "nodeup is running")
	if err := booted.Boot(ctx); err != nil {
		return err
	}
	for _, port := range realmachine.Ports {
		defer l.routes.Add(network.Join(m.PrivateIP, port), booted.Port(port))()
	}
	return l.attend(ctx, m, booted)
}

// attend offers a machine's servers as they come up, and admits its Node. It withdraws them when ctx ends.
func (l *lab) attend(ctx context.Context, m *machine, booted *realmachine.Machine) error {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()

	// kops-controller labels the other Nodes, but runs only on a master that has its labels.
	labels := map[string]string{corev1.LabelTopologyZone: m.Zone}
	if m.role == report.Master {
		own, err := booted.NodeLabels()
		if err != nil {
			return err
		}
		maps.Copy(labels, own)
		admin, err := booted.Admin(APIName)
		if err != nil {
			return err
		}
		l.waiting(m, "the API server is not ready")
		if err := follow.Retry(ctx, follow.Pace, func() error { return checkReady(ctx, admin) }); err != nil {
			return err
		}
		defer l.masters.add(&readyMaster{admin: admin, address: APIName, etcdctl: booted.Etcdctl})()
		l.offerAPI(m, booted.Port(realmachine.APIPort))
		defer l.offerAPI(m, nil)
		defer l.publish(APIName, m)()
		tasks.Go(func() { l.offerController(ctx, m, booted.Port(realmachine.ControllerPort)) })
	}
	l.awaitNode(ctx, m, follow.Pace, func() error { return errors.Join(l.initialize(ctx, m), l.label(ctx, m, labels)) })

	select {
	case <-ctx.Done():
		return nil
	case <-booted.Done():
		return errors.New("the machine has ended")
	}
}

func checkReady(ctx context.Context, admin http.RoundTripper) error {
	return follow.CheckOK(ctx, admin, "https://"+APIName+"/readyz")
}

// offerController sends nodes to a master from when its kops-controller listens until ctx ends.
func (l *lab) offerController(ctx context.Context, m *machine, dial network.Dialer) {
	if follow.Retry(ctx, follow.Pace, func() error { return dial.Check(ctx) }) != nil {
		return
	}
	l.real.controllers.Set(m.ID, dial, true)
	defer l.real.controllers.Set(m.ID, nil, false)
	defer l.publish(controllerName, m)()
	<-ctx.Done()
}

// publish gives a name that lags the address of a master. The first masters have theirs at once.
func (l *lab) publish(name string, m *machine) (withdraw func()) {
	if l.APINameLag == 0 {
		return func() {}
	}
	var lag time.Duration
	if m.replacement {
		lag = l.APINameLag
	}
	remove := l.real.names.Add(name, m.PrivateIP, lag)
	return func() { time.AfterFunc(l.APINameLag, remove) }
}

// initialize does the cloud controller's part.
func (l *lab) initialize(ctx context.Context, m *machine) error {
	nodes := l.admin.CoreV1().Nodes()
	registered, err := nodes.Get(ctx, m.ID, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("the kubelet has not registered: %w", err)
	}
	i := slices.IndexFunc(registered.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitializedTaint })
	if i >= 0 {
		registered.Spec.Taints = slices.Delete(registered.Spec.Taints, i, i+1)
		_, err = nodes.Update(ctx, registered, metav1.UpdateOptions{})
	}
	return err
}
