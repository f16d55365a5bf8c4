package lab

import (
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

// masters are the control planes that are ready, oldest first.
type masters struct {
	mu    sync.Mutex
	ready []*master.Master
}

func (m *masters) add(ready *master.Master) (remove func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ready = append(m.ready, ready)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.ready = slices.DeleteFunc(m.ready, func(other *master.Master) bool { return other == ready })
	}
}

// newest is the ready master that a roll will take last.
func (m *masters) newest() (*master.Master, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.ready) == 0 {
		return nil, errNoMaster
	}
	return m.ready[len(m.ready)-1], nil
}

// signer does kops-controller's part: a node needs a master that signs with the key that it asks for,
// and whose own certificate it trusts.
func (m *masters) signer(keyID string, nodeBundle []byte) (certs.Pair, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ready := range m.ready {
		if ready.Config.KeypairIDs[state.KubernetesCA] != keyID {
			continue
		}
		if _, err := ready.Signer.Parsed.Leaf.Verify(x509.VerifyOptions{Roots: certs.Pool(nodeBundle)}); err != nil {
			return certs.Pair{}, fmt.Errorf("the node does not trust the master that signs with key %s: %w", keyID, err)
		}
		return ready.Signer, nil
	}
	return certs.Pair{}, fmt.Errorf("no ready master signs with key %s", keyID)
}

// RoundTrip sends a request to a ready master, as its administrator.
func (m *masters) RoundTrip(request *http.Request) (*http.Response, error) {
	target, err := m.newest()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = "https", target.Seat.APIAddress()
	return target.Admin.RoundTrip(request)
}
