package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

// plot says which run is cut short, and what the operator does next.
type plot int

const (
	resumeGraceful plot = iota
	resumeEmergency
	rollBackFromAnywhere
	resumeRollback
	escalateFromAnywhere
	resumeEscalation
	escalateRollback
	plotCount
)

func (p plot) String() string {
	return [...]string{
		"graceful, resumed", "emergency, resumed", "graceful, rolled back", "rollback, resumed", "graceful, escalated", "escalation, resumed",
		"rollback, escalated",
	}[p]
}

// scenario is all that a seed decides.
type scenario struct {
	plot         plot
	shape        shape
	options      rotation.Options
	disturbances int
}

type dice struct{ *rand.Rand }

// A seed gives each purpose numbers of its own, so one more throw for one leaves the others as they were.
const (
	scenarioStream = iota
	disturbanceStream
	crashStream
	sicknessStream
)

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit))).Truncate(100 * time.Millisecond)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newScenario(seed uint64) scenario {
	d := newDice(seed, scenarioStream)
	s := scenario{plot: plot(seed % uint64(plotCount)), shape: randomShape(d)}
	s.shape.seed = seed
	s.options = randomOptions(d, &s.shape)
	if s.plot == resumeEmergency {
		s.options.Strategy = phases.Emergency
	}
	s.shape.etcdMembers = seed%etcdOneIn == 0
	if d.oneIn(2) {
		s.disturbances = 1 + d.IntN(6)
	}
	return s
}

// newBridgedScenario always rotates the cluster's CA, gracefully at first, and mostly where a bridge can work.
func newBridgedScenario(seed uint64) scenario {
	s := newScenario(seed)
	s.options.NodeRolls, s.options.Strategy = 1, phases.Graceful
	if s.plot == resumeEmergency {
		s.plot = resumeGraceful
	}
	unwanted := func(name string) bool { return name == kubernetesCA.String() || name == ciliumCA.String() }
	s.options.Except = slices.DeleteFunc(s.options.Except, unwanted)
	if s.options.Only != nil {
		s.options.Only = append(slices.DeleteFunc(s.options.Only, unwanted), kubernetesCA.String())
	}
	s.shape.cilium = s.shape.cilium && seed%5 == 0
	s.shape.workloads = append(s.shape.workloads, metricsServer)
	return s
}

var metricsServer = workloadShape{Workload: workloadOf(deployment, "kube-system", "metrics"), replicas: 2, readsCA: true, token: true, dialsKubelets: true}

func randomShape(d dice) shape {
	s := shape{
		masters: pick(d, 1, 3), apiServers: one(d.oneIn(6)),
		cilium: d.oneIn(4), eventsEtcd: d.oneIn(4), tokenFile: d.oneIn(3), encryption: d.oneIn(2), discovery: d.oneIn(2),
		bastion: d.oneIn(5), terraform: d.oneIn(8), compressUserData: d.oneIn(5), balancerOnly: d.oneIn(4),
		kopsVersion: pick(d, "1.37.0", "1.37.0", "1.37.0", "1.35.2", "1.30.4"), pace: brisk,
	}
	if d.oneIn(4) {
		// These outlast a dead run's lease, so the next finds machines and pods still on their way.
		s.masterBoot, s.nodeBoot, s.podStop, s.nodeGrace, s.nodeCleanup = 44*time.Second, 36*time.Second, 5*time.Second, 40*time.Second, 50*time.Second
	}
	s.readLag, s.latency = pick(d, 0, time.Second, 3*time.Second), pick(d, 0, 0, 10*time.Millisecond)
	const skew = 2 * time.Minute // either way
	s.awsClock, s.apiClock = d.upTo(2*skew)-skew, d.upTo(2*skew)-skew
	for i := range 1 + d.IntN(2) {
		g := groupShape{name: fmt.Sprint("nodes-", i), size: 1 + d.IntN(3), zones: zones[:1+d.IntN(2)]}
		switch d.IntN(8) {
		case 0:
			g.warm = 1
		case 1:
			g.balanced, g.size = true, max(2, g.size)
		case 2:
			g.rollingUpdate = "maxSurge: 1"
		case 3, 4:
			g.karpenter = i > 0
		}
		s.groups = append(s.groups, g)
	}
	for _, load := range []workloadShape{
		{Workload: workloadOf(kube.DaemonSet, "kube-system", "cni"), readsCA: true, token: true, hostNetwork: true},
		{Workload: workloadOf(deployment, "kube-system", "dns"), replicas: 2, minAvailable: 1, readsCA: true, token: true, critical: true},
		{Workload: workloadOf(deployment, "shop", "irsa"), replicas: 1, token: true},
		{Workload: workloadOf(statefulSet, "shop", "db"), replicas: 2, secret: "db-token"},
		{Workload: workloadOf(deployment, "default", "legacy"), replicas: 1, secret: "legacy-token"},
		{Workload: workloadOf(deployment, "default", "plain"), replicas: 1},
	} {
		if d.oneIn(2) {
			s.workloads = append(s.workloads, load)
		}
	}
	return s
}

func randomOptions(d dice, s *shape) rotation.Options {
	options := rotation.Options{
		ID: rotationID, NodeRolls: pick(d, 2, 2, 3), WaitTimeout: 8 * time.Minute,
		MaxSurge: new(intstr.Parse(pick(d, "20%", "50%", "100%"))), MaxUnavailable: new(intstr.FromInt(d.IntN(2))),
		MasterInterval: new(pick(d, 0, 2*time.Second)), NodeInterval: new(pick(d, 0, 0, 3*time.Second)),
	}
	options.Overrides.ForcePods = d.oneIn(5)
	if options.Overrides.ForcePods {
		s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(pick(d, kube.Bare, kube.Job), "shop", "import"), replicas: 1, readsCA: true, token: true})
	}
	if s.discovery && d.oneIn(2) {
		options.STSRole = stsRole
	}
	names := []string{"tokens", "leaf-certs"}
	for name := range credentialCount {
		if s.has(name) {
			names = append(names, name.String())
		}
	}
	d.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	switch d.IntN(4) {
	case 0:
		options.Only = names[:1+d.IntN(2)]
	case 1:
		options.Only = append(names[:d.IntN(3)], pick(d, "kubernetes-ca", "service-account"))
	case 2:
		options.Except = names[:1+d.IntN(4)]
	}
	return options
}

const stsRole = "arn:aws:iam::123456789012:role/model"

// etcdOneIn keeps the scenarios with etcd's ports rare, since they are slow.
const etcdOneIn = 13
