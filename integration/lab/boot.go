package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/master"
	"rotator/integration/lab/network"
	"rotator/integration/lab/node"
	"rotator/integration/lab/realnode"
	"rotator/integration/lab/report"
	"rotator/integration/lab/simnode"
	"rotator/integration/lab/state"
)

const nodeupPatience = 10 * time.Minute

// kubelet is a simulated or a real one.
type kubelet interface {
	// Run lasts until ctx ends. It calls listening with the way to the kubelet's own server.
	Run(ctx context.Context, listening func(network.Dialer)) error
}

// boot runs a machine from its own user data until ctx ends.
func (l *lab) boot(ctx context.Context, m *machine) error {
	if err := os.MkdirAll(l.dir.Instance(m.ID), 0o700); err != nil {
		return err
	}
	if l.Real {
		return l.bootReal(ctx, m)
	}
	var env state.KubeEnv
	var config state.NodeupConfig
	if err := l.insist(ctx, m, func() error {
		userData, err := l.aws.UserData(ctx, m.ID)
		if err == nil {
			env, err = state.ParseUserData(userData)
		}
		return err
	}); err != nil {
		return err
	}
	if err := l.insist(ctx, m, func() (err error) {
		config, err = l.store.NodeupConfig(ctx, env)
		return err
	}); err != nil {
		return err
	}
	if m.role == report.Master {
		return l.bootMaster(ctx, m, config)
	}
	if env.ConfigServer == nil {
		return errors.New("the user data names no configuration server, and the group is not one of the lab's masters")
	}

	spec := l.nodeSpec(m, config, env.ConfigServer.CACertificates, l.loadBalancer.Dial)
	if err := l.certify(ctx, m, &spec, config.KeypairIDs[state.KubernetesCA]); err != nil {
		return err
	}
	return l.runKubelet(ctx, m, config, l.nodeKubelet(spec))
}

// certify asks for a node's certificates as nodeup does, which gives up for good after nodeupPatience.
// All its tries use one connection, so it stays with one master while that lasts. Here that is the oldest.
func (l *lab) certify(ctx context.Context, m *machine, spec *node.Spec, keyID string) error {
	ctx, cancel := context.WithTimeout(ctx, nodeupPatience)
	defer cancel()
	if err := l.insist(ctx, m, func() error {
		met, err := l.masters.oldest()
		if err != nil {
			return err
		}
		signer, err := met.signer(keyID, spec.Bundle)
		if err != nil {
			return err
		}
		return spec.Certify(signer)
	}); err != nil {
		return fmt.Errorf("nodeup has given up: %w", err)
	}
	return nil
}

// insist tries until ctx ends. A large fleet tries less often, or it would swamp moto.
func (l *lab) insist(ctx context.Context, m *machine, try func() error) error {
	return follow.Retry(ctx, follow.Pace*time.Duration(1+l.Nodes/10), func() error {
		err := try()
		if err != nil && ctx.Err() == nil {
			l.waiting(m, err.Error())
		}
		return err
	})
}

func (l *lab) bootMaster(ctx context.Context, m *machine, config state.NodeupConfig) error {
	seats := l.seats()
	seat := seats[slices.IndexFunc(seats, func(s master.Seat) bool { return s.Name == m.group })]
	var control *master.Master
	if err := l.insist(ctx, m, func() (err error) {
		control, err = master.Provision(ctx, master.Spec{
			ID: m.ID, PrivateIP: m.PrivateIP, Seat: seat, Seats: seats, Config: config,
			Dir: l.dir.Instance(m.ID), Tools: l.Tools, BalancerIP: l.ip(), EgressSocket: l.egressSocket(),
		}, l.store)
		return err
	}); err != nil {
		return err
	}

	release, err := l.takeVolume(ctx, m)
	if err != nil {
		return err
	}
	defer release()
	defer func() {
		if errors.Is(context.Cause(ctx), errTerminated) {
			control.Stop()
		}
		control.Kill()
	}()
	api := network.To(seat.APIAddress())
	for port, address := range seat.Ports() {
		defer l.routes.Add(network.Join(m.PrivateIP, port), network.To(address))()
	}
	if err := control.Start(ctx, func(why string) { l.waiting(m, why) }); err != nil {
		return err
	}
	defer l.masters.add(&readyMaster{admin: control.Admin, address: seat.APIAddress(), etcdctl: control.Etcdctl, simulated: control})()
	l.offerAPI(m, api)
	defer l.offerAPI(m, nil)

	spec := l.nodeSpec(m, config, config.CAs[state.KubernetesCA], api)
	if err := spec.Certify(control.Signer); err != nil {
		return err
	}
	return l.runKubelet(ctx, m, config, &simnode.Kubelet{Spec: spec, ListenIP: l.ip(), StaticPods: master.StaticPods})
}

func (l *lab) nodeSpec(m *machine, config state.NodeupConfig, bundle string, api network.Dialer) node.Spec {
	return node.Spec{
		Name: m.ID, IP: m.PrivateIP, Zone: m.Zone,
		Version: config.KubernetesVersion,
		Taints:  node.ParseTaints(config.KubeletConfig.Taints),
		Bundle:  []byte(bundle),
		APIName: APIName, API: api, Service: l.service.Dial, Pods: l.pods,
	}
}

func (l *lab) imageArchive() string { return l.dir.path(workDir, "images.tar") }

func (l *lab) nodeKubelet(spec node.Spec) kubelet {
	if l.Kubelets {
		return &realnode.Kubelet{Spec: spec, Dir: l.dir.Instance(spec.Name), Tools: l.Tools, Images: l.imageArchive()}
	}
	return &simnode.Kubelet{Spec: spec, ListenIP: l.ip(), StaticPods: []string{"kube-proxy"}}
}

func (l *lab) runKubelet(ctx context.Context, m *machine, config state.NodeupConfig, k kubelet) error {
	l.tasks.Go(func() { l.awaitNode(ctx, m, follow.Pace/5, func() error { return l.admit(ctx, m, config) }) })
	unroute := func() {}
	defer func() { unroute() }()
	return k.Run(ctx, func(dial network.Dialer) { unroute = l.routes.Add(network.Join(m.PrivateIP, node.KubeletPort), dial) })
}

// awaitNode counts a machine as ready once admit succeeds.
func (l *lab) awaitNode(ctx context.Context, m *machine, pace time.Duration, admit func() error) {
	l.waiting(m, "the Node is not ready")
	if follow.Retry(ctx, pace, admit) == nil {
		log.Printf("%s: ready", m.ID)
		l.meter.Instance(m.ID, func(i *report.Instance) { i.Ready, i.Waiting = time.Now(), "" })
	}
}

// admit gives a Node the labels that a kubelet may not give itself, as kops-controller does, and succeeds once it is Ready.
func (l *lab) admit(ctx context.Context, m *machine, config state.NodeupConfig) error {
	labels := map[string]string{"kops.k8s.io/instancegroup": m.group, corev1.LabelTopologyZone: m.Zone}
	maps.Copy(labels, config.KubeletConfig.NodeLabels)
	return l.label(ctx, m, labels)
}

// label succeeds once the Node has the labels and is Ready. The instance then passes its health checks.
func (l *lab) label(ctx context.Context, m *machine, labels map[string]string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	if err != nil {
		return err
	}
	labelled, err := l.admin.CoreV1().Nodes().Patch(ctx, m.ID, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	if !node.IsReady(labelled) {
		return errors.New("the Node is not Ready")
	}
	return l.moto.SetHealthy(ctx, m.ID, true)
}
