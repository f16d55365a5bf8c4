package model

import (
	"fmt"
	"math"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

const (
	unlimited     = math.MaxInt
	nodeupRetry   = 2 * time.Second
	nodeupGivesUp = 10 * time.Minute
	launchRetry   = 5 * time.Second
)

// group is an Auto Scaling group, or one of Karpenter's NodePools.
type group struct {
	groupShape
	id       int
	desired  int
	versions []*userData
	members  []int // alive, the warm and the detached included

	capacity      int // how many of its instances EC2 can run at once
	launchFailure string
	retrying      bool      // a resize is on the agenda
	duds          int       // so many more of its machines never join
	launched      int       // how many machines it has put in service
	silencedAt    time.Time // when a master of it last went down
}

func (g *group) String() string    { return g.name }
func (g *group) latest() *userData { return g.versions[len(g.versions)-1] }

type machine struct {
	id         int
	group      int // nobody, for a machine that someone joined by hand
	role       kops.Role
	instanceID string
	zone       string
	version    int
	userData   *userData
	dud        bool // it never joins

	doNotDisrupt  bool // a pod on it forbids Karpenter to drift it
	markedDrifted bool // its NodeClaim's hash is not its NodePool's
	retiring      bool // Karpenter is replacing it
	draining      bool // its NodeClaim is being deleted

	createdAt, launchedAt, bootedAt, detachedAt, deregisteredAt, terminatedAt time.Time

	wasWarm, warm bool
	hung          bool        // it runs, but answers nothing
	unreachable   bool        // from where rotator runs
	credentials   credentials // what it booted with
	signerIDs     [credentialCount]string
	bridge        bridge // that its API server sends
	patched       keys   // the CAs that its kubelet accepts besides
	staticTokens  []string
	connected     bool // its kubelet reaches an API server

	etcdKeysGoneUntil  time.Time
	retiredAt          time.Time // when its drain began
	exclusionChangedAt time.Time // when its Node last entered or left Services' load balancers

	node kube.Node // with no name while there is none
	pods []int
}

func (m *machine) String() string { return fmt.Sprintf("%s %s", m.role, m.instanceID) }
func (m *machine) alive() bool    { return m.terminatedAt.IsZero() }
func (m *machine) booted() bool   { return !m.bootedAt.IsZero() }
func (m *machine) up() bool       { return m.alive() && m.booted() && !m.hung }
func (m *machine) detached() bool { return !m.detachedAt.IsZero() }
func (m *machine) inService() bool {
	return m.alive() && !m.warm && !m.detached() && !m.retiring
}

func (w *world) membersOf(g *group, matches func(*machine) bool) (found []*machine) {
	for _, id := range g.members {
		if matches(w.machines[id]) {
			found = append(found, w.machines[id])
		}
	}
	return found
}

// resize launches what a group lacks, from its warm pool first and into its emptiest zone.
func (w *world) resize(id int) {
	g := w.groups[id]
	serving := w.membersOf(g, (*machine).inService)
	warm := w.membersOf(g, func(m *machine) bool { return m.warm })
	inZone := map[string]int{}
	for _, m := range serving {
		inZone[m.zone]++
	}
	for missing := g.desired - len(serving); missing > 0; missing-- {
		if len(g.members)-len(warm) >= g.capacity {
			g.launchFailure = "InsufficientInstanceCapacity: there is no capacity for this instance type"
			w.retryLater(g)
			return
		}
		var m *machine
		if len(warm) > 0 {
			m, warm = warm[0], warm[1:]
		} else {
			m = w.launch(g)
		}
		m.zone = slices.MinFunc(g.zones, func(a, b string) int { return inZone[a] - inZone[b] })
		inZone[m.zone]++
		g.launchFailure = ""
		w.powerOn(m)
	}
	for range g.warm - len(warm) {
		m := w.launch(g)
		m.warm, m.wasWarm = true, true
	}
	if g.karpenter {
		w.replaceDrifted(g)
	}
}

func (w *world) retryLater(g *group) {
	if !g.retrying {
		g.retrying = true
		w.after(launchRetry, func(w *world, id int) {
			w.groups[id].retrying = false
			w.resize(id)
		}, g.id)
	}
}

func (w *world) launch(g *group) *machine {
	m := &machine{
		id: len(w.machines), group: g.id, role: g.role, instanceID: fmt.Sprintf("i-%05d", len(w.machines)),
		zone: g.zones[0], version: len(g.versions), userData: g.latest(), createdAt: time.Now(), launchedAt: time.Now(),
	}
	w.machines, g.members = append(w.machines, m), append(g.members, m.id)
	return m
}

func (w *world) powerOn(m *machine) {
	g := w.groups[m.group]
	g.launched++
	m.warm, m.launchedAt = false, time.Now()
	m.dud = g.duds > 0
	switch {
	case m.dud:
		g.duds--
	case m.role.IsMaster():
		// nodeup reads its config and secrets long before the API server answers.
		w.after(w.shape.masterBoot/2, (*world).boot, m.id)
	case m.role == kops.Node:
		w.after(w.shape.nodeBoot, (*world).boot, m.id)
	}
}

// wouldBootWith is what nodeup makes of user data and the store as it is now.
func (w *world) wouldBootWith(g *group, u *userData) (c credentials, ok bool) {
	o := w.objects[g.configURL()]
	if o == nil || o.config.hash != u.configHash {
		return c, false
	}
	c = o.config.credentials
	if g.role.IsMaster() {
		c[encryptionKey] = w.keyset(encryptionKey).holding
	} else {
		c[kubernetesCA].trusts = u.rootCAs
	}
	return c, true
}

// boot is nodeup, which a node gives up in the end.
func (w *world) boot(id int) {
	m := w.machines[id]
	if !m.alive() {
		return
	}
	g := w.groups[m.group]
	c, hasConfig := w.wouldBootWith(g, m.userData)
	signerIDs := w.objects[g.configURL()].config.signerIDs
	// kops-controller issues a node's certificates, and only under the key IDs that it booted with.
	issues := func(id int) bool {
		master := w.machines[id]
		return master.role == kops.ControlPlane && c.accepts(kubernetesCA, master.credentials[kubernetesCA].signs) &&
			master.signerIDs[kubernetesCA] == signerIDs[kubernetesCA] && master.signerIDs[ciliumCA] == signerIDs[ciliumCA]
	}
	if !hasConfig || m.role == kops.Node && !slices.ContainsFunc(w.masters, issues) {
		if m.role == kops.Node && time.Since(m.launchedAt) > nodeupGivesUp {
			return
		}
		w.after(nodeupRetry, (*world).boot, id)
		return
	}
	m.credentials, m.signerIDs = c, signerIDs
	if m.role == kops.Node {
		m.bootedAt = time.Now()
		w.connect(m)
	} else {
		m.staticTokens = w.staticTokens()
		w.after(w.shape.masterBoot/2, func(w *world, id int) {
			m := w.machines[id]
			m.bridge, m.bootedAt = w.sends(nil, m.credentials[kubernetesCA].signs), time.Now()
			w.mastersChanged()
		}, id)
	}
	w.judgeTrust()
}

func (w *world) terminate(m *machine) {
	if !m.alive() {
		return
	}
	m.terminatedAt = time.Now()
	w.silence(m)
	if m.group != nobody {
		g := w.groups[m.group]
		g.members = without(g.members, m.id)
		w.after(w.shape.launch, (*world).resize, g.id)
	}
	w.whenAPIAnswers(w.shape.nodeCleanup, (*world).removeNode, m.id)
}

// silence follows a machine's end or its hanging.
func (w *world) silence(m *machine) {
	if m.role.IsMaster() {
		if m.booted() {
			w.groups[m.group].silencedAt = time.Now()
		}
		w.mastersChanged()
	} else {
		w.connect(m)
	}
}

// joinByHand adds a Node that belongs to no group.
func (w *world) joinByHand() *machine {
	m := &machine{id: len(w.machines), group: nobody, role: kops.Node, bootedAt: time.Now()}
	m.credentials[kubernetesCA] = w.keyset(kubernetesCA).holding
	w.machines = append(w.machines, m)
	w.connect(m)
	return m
}

// scale is the autoscaler, which drains a node before it ends it.
func (w *world) scale(g *group, by int) {
	for ; by < 0 && g.desired > 1; by++ {
		g.desired--
		if serving := w.membersOf(g, (*machine).inService); len(serving) > g.desired {
			m := serving[w.chance(w.changes, len(serving))]
			w.terminate(m)
			w.after(0, (*world).removeNode, m.id)
		}
	}
	g.desired += max(by, 0)
	w.resize(g.id)
}
