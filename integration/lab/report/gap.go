package report

import (
	"crypto/sha256"
	"time"
)

// Digest identifies a token without revealing it.
type Digest [sha256.Size]byte

// DigestOf returns a token's digest.
func DigestOf(token []byte) Digest { return sha256.Sum256(token) }

// tokenSecret follows one Secret. Its gap opens when it loses a token that a running pod holds,
// and closes once no pod holds a lost token and one holds the present one.
type tokenSecret struct {
	present Digest
	lost    map[Digest]bool
	holders map[Digest]int
	opened  time.Time
}

func (s *tokenSecret) gap() float64 {
	if s.opened.IsZero() {
		return 0
	}
	return time.Since(s.opened).Seconds()
}

// see notes a state of the Secret. Several readers report, so one may be late with a token that is already lost.
func (s *tokenSecret) see(token Digest) {
	if token == s.present || s.lost[token] && token != DigestOf(nil) {
		return
	}
	s.lost[s.present], s.present = true, token
}

func (m *Meter) editSecret(name string, edit func(*tokenSecret)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	secret := m.secrets[name]
	if secret == nil {
		secret = &tokenSecret{lost: map[Digest]bool{}, holders: map[Digest]int{}}
		m.secrets[name] = secret
	}
	edit(secret)

	stale := false
	for token, holders := range secret.holders {
		stale = stale || holders > 0 && secret.lost[token]
	}
	switch {
	case stale && secret.opened.IsZero():
		secret.opened = time.Now()
	case !stale && secret.holders[secret.present] > 0:
		m.report.TokenSecretGap = max(m.report.TokenSecretGap, secret.gap())
		secret.opened = time.Time{}
	}
}

// SecretHolds notes the token that a Secret, named namespace/name, has now.
func (m *Meter) SecretHolds(name string, token Digest) {
	m.editSecret(name, func(s *tokenSecret) { s.see(token) })
}

// PodHolds notes that a pod has read a token from a Secret, and holds it until release is called.
func (m *Meter) PodHolds(name string, token Digest) (release func()) {
	m.editSecret(name, func(s *tokenSecret) {
		s.see(token)
		s.holders[token]++
	})
	return func() { m.editSecret(name, func(s *tokenSecret) { s.holders[token]-- }) }
}
