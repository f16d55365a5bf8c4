package lab

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/master"
	"rotator/integration/lab/state"
)

var errNoMaster = errors.New("no master is ready")

// readyMaster is a control plane, simulated or real, as the lab itself reaches it.
type readyMaster struct {
	// admin reaches its API server at address, whatever has happened to the keysets since it booted.
	admin   http.RoundTripper
	address string
	etcdctl func(ctx context.Context, args ...string) ([]byte, error)
	// simulated is nil for a real master, whose own kops-controller signs.
	simulated *master.Master
}

// masters are the control planes that are ready, oldest first.
type masters struct {
	mu    sync.Mutex
	ready []*readyMaster
}

func (m *masters) add(ready *readyMaster) (remove func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ready = append(m.ready, ready)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.ready = slices.DeleteFunc(m.ready, func(other *readyMaster) bool { return other == ready })
	}
}

// newest is the ready master that a roll will take last.
func (m *masters) newest() (*readyMaster, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.ready) == 0 {
		return nil, errNoMaster
	}
	return m.ready[len(m.ready)-1], nil
}

// oldest is the ready master that a roll will take first.
func (m *masters) oldest() (*readyMaster, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.ready) == 0 {
		return nil, errNoMaster
	}
	return m.ready[0], nil
}

// signer does kops-controller's part: a node needs a master that signs with the key that it asks for,
// and whose own certificate it trusts.
func (r *readyMaster) signer(keyID string, nodeBundle []byte) (certs.Pair, error) {
	if r.simulated.Config.KeypairIDs[state.KubernetesCA] != keyID {
		return certs.Pair{}, fmt.Errorf("the master that it has met does not sign with key %s", keyID)
	}
	// kops-controller sends a bare leaf, so a bridge is of no use here.
	served, err := r.simulated.Signer.Issue(certs.Subject{Name: "kops-controller", Hosts: []string{"kops-controller"}})
	if err != nil {
		return certs.Pair{}, err
	}
	if _, err := served.Parsed.Leaf.Verify(x509.VerifyOptions{Roots: certs.Pool(nodeBundle)}); err != nil {
		return certs.Pair{}, fmt.Errorf("the node does not trust the master that signs with key %s: %w", keyID, err)
	}
	return r.simulated.Signer, nil
}

// RoundTrip sends a request to a ready master, as its administrator.
func (m *masters) RoundTrip(request *http.Request) (*http.Response, error) {
	target, err := m.newest()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = "https", target.address
	return target.admin.RoundTrip(request)
}
