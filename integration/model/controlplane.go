package model

import (
	"slices"
	"strconv"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

type aggregation struct {
	clients, requestHeaders keys
	version                 int
}

type tokenSecret struct {
	kube.Ref
	token, rootCAs keys // the token is 0 until the leader fills it
	lastUsed       string
}

func (w *world) apiTime() time.Time { return time.Now().Add(w.shape.apiClock).Truncate(time.Second) }

// whenAPIAnswers is for what controllers do, which need a leader.
func (w *world) whenAPIAnswers(delay time.Duration, do func(*world, int), subject int) {
	w.after(delay, func(w *world, subject int) {
		if w.leader == nobody {
			w.whenAPIAnswers(time.Second, do, subject)
		} else {
			do(w, subject)
		}
	}, subject)
}

func (w *world) upWithRole(role kops.Role) (found []*machine) {
	for _, g := range w.groups {
		if g.role == role {
			found = append(found, w.membersOf(g, (*machine).up)...)
		}
	}
	return found
}

// arePeers reports whether two etcd members accept each other in every etcd cluster.
func (w *world) arePeers(a, b *machine) bool {
	for _, name := range []credential{etcdManagerCA, etcdPeersCA, eventsManagerCA, eventsPeersCA} {
		if w.shape.has(name) && !a.credentials.agrees(&b.credentials, name) {
			return false
		}
	}
	return true
}

// hasQuorum reports whether a member can talk to a majority of etcd.
func (w *world) hasQuorum(member *machine, members []*machine) bool {
	peers := 0
	for _, other := range members {
		if w.arePeers(member, other) {
			peers++
		}
	}
	return peers > w.shape.masters/2
}

// mastersChanged works out which API servers answer, and all that follows from it.
func (w *world) mastersChanged() {
	members := w.upWithRole(kops.ControlPlane)
	w.masters = w.masters[:0]
	for _, m := range members {
		if w.hasQuorum(m, members) {
			w.masters = append(w.masters, m.id)
		}
	}
	for _, m := range w.upWithRole(kops.APIServer) {
		if slices.ContainsFunc(members, func(member *machine) bool {
			return slices.Contains(w.masters, member.id) && m.credentials.agrees(&member.credentials, etcdClientsCA)
		}) {
			w.masters = append(w.masters, m.id)
		}
	}
	if !slices.Contains(w.masters, w.leader) {
		w.leader = nobody
		w.after(w.shape.election, (*world).elect, 0)
	}
	for _, p := range w.processes {
		p.reconnect()
	}
	w.mergeAggregation()
	for _, id := range w.masters {
		// Every API server stores something sooner or later.
		w.encrypted |= w.machines[id].credentials[encryptionKey].signs
	}
	for _, m := range w.machines {
		w.connect(m)
	}
	w.judgeTrust()
}

// elect prefers the oldest master, whose keys are the stalest.
func (w *world) elect(int) {
	if w.leader != nobody {
		return
	}
	for _, id := range w.masters {
		if w.machines[id].role == kops.ControlPlane && (w.leader == nobody || id < w.leader) {
			w.leader = id
		}
	}
	w.publish()
}

// leaderKeys is what the controller manager's leader read at its start.
func (w *world) leaderKeys() *credentials {
	switch {
	case w.leader == nobody:
		return nil
	case w.staleLeader != nil:
		return w.staleLeader
	}
	return &w.machines[w.leader].credentials
}

// publish makes the leader bring each namespace up to date, one after another.
func (w *world) publish() {
	for i := range namespaces {
		w.after(time.Duration(i+1)*w.shape.publish, (*world).publishIn, i)
	}
}

func (w *world) publishIn(namespace int) {
	leader := w.leaderKeys()
	if leader == nil {
		return
	}
	w.rootCAs[namespace] = leader[kubernetesCA].trusts
	for i := range w.secrets {
		if secret := &w.secrets[i]; secret.Namespace == namespaces[namespace] {
			secret.rootCAs = leader[kubernetesCA].trusts
			if secret.token == 0 {
				secret.token = leader[serviceAccount].signs
			}
		}
	}
	w.judgeTrust()
}

// mergeAggregation is each API server adding its CAs. None ever removes one.
func (w *world) mergeAggregation() {
	merged := w.aggregation
	for _, id := range w.masters {
		merged.clients |= w.machines[id].credentials[kubernetesCA].trusts
		merged.requestHeaders |= w.machines[id].credentials[aggregatorCA].trusts
	}
	if merged != w.aggregation {
		merged.version++
		w.aggregation = merged
	}
}

// connect notes whether a kubelet reaches an API server, and registers its Node if so.
func (w *world) connect(m *machine) {
	was := m.connected
	m.connected = m.up() && !w.sickness.cutsOff(m) && slices.ContainsFunc(w.masters, func(id int) bool {
		// A master's kubelet talks to its own API server.
		master := w.machines[id]
		return (m.role == kops.Node || id == m.id) && w.believes(&m.credentials, master) && master.credentials.accepts(kubernetesCA, m.credentials[kubernetesCA].signs)
	})
	switch {
	case m.connected && !m.node.Ready:
		if m.node.Name == "" {
			m.node = kube.Node{Name: "node-" + strconv.Itoa(m.id), InstanceID: m.instanceID, CreatedAt: w.apiTime(), Master: m.role.IsMaster()}
			if m.group != nobody && w.groups[m.group].karpenter {
				m.node.NodePool = w.groups[m.group].name
			}
		}
		m.node.Ready, m.node.ReadyAt, m.node.Silent = true, w.apiTime(), false
		w.nodeChanged(m)
		w.startDaemons(m)
	case was && !m.connected:
		w.whenAPIAnswers(w.shape.nodeGrace, (*world).noticeSilence, m.id)
	}
}

// noticeSilence is the node controller giving up on a kubelet.
func (w *world) noticeSilence(id int) {
	if m := w.machines[id]; !m.connected && m.node.Ready {
		m.node.Ready, m.node.Silent = false, true
		w.nodeChanged(m)
		for _, id := range m.pods {
			w.setReady(w.pods[id], false)
			w.after(time.Second, (*world).runPod, id)
		}
	}
}

func (w *world) nodeChanged(m *machine) {
	w.tell(func(cache *kube.Index) { cache.PutNode(m.node) })
	w.scheduleWaiting()
}

// removeNode takes its pods along. A kubelet that still runs does not register again.
func (w *world) removeNode(id int) {
	m := w.machines[id]
	if m.node.Name == "" {
		return
	}
	w.tell(func(cache *kube.Index) { cache.RemoveNode(m.node) })
	m.node = kube.Node{}
	if m.alive() {
		m.hung = true
		w.silence(m)
	}
	for _, id := range slices.Clone(m.pods) {
		w.removePod(id)
	}
}
