package model

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

const (
	clusterName = "model.k8s.local"
	stateStore  = "s3://state"
	configBase  = stateStore + "/" + clusterName
	jwksURL     = "s3://discovery/" + clusterName + "/openid/v1/jwks"
)

var (
	namespaces = [...]string{"kube-system", "default", "shop"}
	zones      = []string{"us-east-1a", "us-east-1b", "us-east-1c"}
)

// shape is what a cluster is made of.
type shape struct {
	seed       uint64
	masters    int
	apiServers int
	groups     []groupShape
	workloads  []workloadShape
	podsOnNode int // the most that fit

	cilium, eventsEtcd, tokenFile, encryption, discovery bool
	bastion, terraform, compressUserData                 bool
	balancerOnly                                         bool // no instance's address can be reached
	etcdMembers                                          bool // the spec names them, and so they are probed
	expiringCA                                           bool // kubernetes-ca ends at shortLivedUntil
	kopsVersion                                          string

	pace
}

// pace is how long things take.
type pace struct {
	masterBoot, nodeBoot, launch, update time.Duration
	podStart, podStop                    time.Duration
	nodeGrace, nodeCleanup               time.Duration // until a dead machine's Node is NotReady, and gone
	election, publish                    time.Duration // of a leader, and of its CA in one more namespace
	targetHealth, targetDrain            time.Duration // until a balancer uses a booted machine, and lets go of one
	stsRefresh                           time.Duration // until STS sees a new JWKS
	volumeDetach                         time.Duration
	readLag, latency                     time.Duration // how old EC2's answers are, and how long each call takes
	awsClock, apiClock                   time.Duration // ahead of rotator's
}

// brisk keeps the order of real events in a fraction of their time.
var brisk = pace{
	masterBoot: 4 * time.Second, nodeBoot: 3 * time.Second, launch: time.Second, update: time.Second,
	podStart: time.Second, podStop: time.Second, nodeGrace: 3 * time.Second, nodeCleanup: 7 * time.Second,
	election: 2 * time.Second, publish: time.Second, targetHealth: time.Second, targetDrain: 2 * time.Second,
	stsRefresh: 20 * time.Second, volumeDetach: 5 * time.Second, readLag: time.Second,
}

type groupShape struct {
	name          string
	role          kops.Role
	size, warm    int
	zones         []string
	balanced      bool // it is behind a load balancer
	karpenter     bool
	rollingUpdate string // as YAML
}

type workloadShape struct {
	kube.Workload
	replicas       int
	minAvailable   int // its budget, if above 0
	readsCA, token bool
	secret         string        // the token Secret that it mounts
	critical       bool          // it serves DNS
	runsFor        time.Duration // for a Job
	hostNetwork    bool
	neverStarts    bool
	dialsKubelets  bool
	nodesOnly      bool            // for a DaemonSet
	confinedTo     map[string]bool // the only Nodes that it may then run on; replaced, never changed
	volume         bool            // it has one attached
	localService   bool            // a load balancer sends traffic to the nodes that run it
}

func workloadOf(kind, namespace, name string) kube.Workload {
	return kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: namespace, Name: name}}
}

func (s *shape) has(name credential) bool {
	switch name {
	case ciliumCA:
		return s.cilium
	case eventsManagerCA, eventsPeersCA:
		return s.eventsEtcd
	case encryptionKey:
		return s.encryption
	}
	return true
}

// canFilterUpdates reports whether its kOps has --instance-group-roles.
func (s *shape) canFilterUpdates() bool { return s.kopsVersion >= "1.31" }

// filterSpoilsBastion reports whether an update of some roles alone would rewrite the nodes' SSH rules.
func (s *shape) filterSpoilsBastion() bool {
	return s.bastion && strings.HasPrefix(s.kopsVersion, "1.35.")
}

func (s *shape) allGroups() []groupShape {
	var groups []groupShape
	for i := range s.masters {
		zone := zones[i%len(zones)]
		groups = append(groups, groupShape{name: fmt.Sprint("control-plane-", i), role: kops.ControlPlane, size: 1, zones: []string{zone}, balanced: true})
	}
	if s.apiServers > 0 {
		groups = append(groups, groupShape{name: "api", role: kops.APIServer, size: s.apiServers, balanced: true})
	}
	if s.bastion {
		groups = append(groups, groupShape{name: "bastions", role: kops.Bastion, size: 1})
	}
	return append(groups, s.groups...)
}

// build boots a cluster and waits until it is quiet.
func (s shape) build() *world {
	s.kopsVersion, s.podsOnNode = cmp.Or(s.kopsVersion, "1.37.0"), cmp.Or(s.podsOnNode, 110)
	w := &world{state: state{shape: s, objects: map[string]*object{}, leader: nobody, leaseHolder: nobody}}
	w.with(func() {
		w.writeSpecs()
		w.writeCredentials()
		w.updateNow()
		w.stsCache, w.encrypted = w.jwks, w.stored()[encryptionKey].signs
		for id := range w.groups {
			w.resize(id)
		}
		if s.expiringCA {
			w.after(time.Until(shortLivedUntil), func(w *world, _ int) { w.mastersChanged() }, 0)
		}
	})
	time.Sleep(time.Minute + s.masterBoot + 2*s.nodeBoot + s.stsRefresh)
	w.with(func() {
		for _, load := range s.workloads {
			w.deploy(load)
		}
	})
	time.Sleep(5 * time.Minute)
	return w
}

func (w *world) writeSpecs() {
	s := &w.shape
	spec := fmt.Sprintf("cloudProvider: aws, configBase: %q, encryptionConfig: %t, subnets: [{zone: us-east-1a}]", configBase, s.encryption)
	if s.tokenFile {
		spec += ", kubeAPIServer: {tokenAuthFile: /srv/kubernetes/known_tokens.csv}"
	}
	if s.discovery {
		spec += fmt.Sprintf(", serviceAccountIssuerDiscovery: {discoveryStore: %q}", strings.TrimSuffix(jwksURL, "/openid/v1/jwks"))
	}
	if s.etcdMembers {
		spec += ", " + s.etcdClusters()
	}
	w.put(configBase+"/config", document("Cluster", clusterName, spec))
	w.put(configBase+"/kops-version.txt", []byte(s.kopsVersion))
	for _, g := range s.allGroups() {
		g.role = cmp.Or(g.role, kops.Node)
		if g.zones == nil {
			g.zones = zones[:1]
		}
		role := map[kops.Role]string{kops.ControlPlane: "Master", kops.APIServer: "APIServer", kops.Node: "Node", kops.Bastion: "Bastion"}[g.role]
		spec := fmt.Sprintf("role: %s, rollingUpdate: {%s}", role, g.rollingUpdate)
		if g.karpenter {
			spec += ", manager: Karpenter"
		}
		w.put(configBase+"/instancegroup/"+g.name, document("InstanceGroup", g.name, spec))
		w.groups = append(w.groups, &group{groupShape: g, id: len(w.groups), desired: g.size, capacity: unlimited})
	}
}

func document(kind, name, spec string) []byte {
	return fmt.Appendf(nil, "apiVersion: kops.k8s.io/v1alpha2\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func (w *world) writeCredentials() {
	for name := range keysetCount {
		first := original
		if name == kubernetesCA && w.shape.expiringCA {
			first = shortLived
		}
		if w.shape.has(name) {
			w.writeKeyset(name, keyset{holding: holding{signs: first, trusts: first}, all: first, ids: map[keys]string{first: "1"}})
		}
	}
	for i, name := range kops.StaticTokens {
		w.putSecret(name, []byte(firstStaticToken(i)))
	}
	if w.shape.encryption {
		w.putSecret(kops.EncryptionSecret, []byte(firstEncryptionConfig))
	}
}

func firstStaticToken(i int) string { return fmt.Sprintf("first-static-token-%013d", i) }

var (
	firstEncryptionKey    = base64.StdEncoding.EncodeToString([]byte("the first key of the model test."))
	firstEncryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: first, secret: ` + firstEncryptionKey + `}]}
  - identity: {}
`
)
