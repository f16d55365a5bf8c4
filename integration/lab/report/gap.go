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
// and closes once some pod holds the present token and none holds another.
type tokenSecret struct {
	present Digest
	// holders counts the running pods that hold each token.
	holders map[Digest]int
	// opened is zero while there is no gap.
	opened time.Time
}

func (s *tokenSecret) gap() float64 {
	if s.opened.IsZero() {
		return 0
	}
	return time.Since(s.opened).Seconds()
}

func (s *tokenSecret) onlyPresentIsHeld() bool {
	return len(s.holders) == 1 && s.holders[s.present] > 0
}

// editSecret closes the Secret's gap if the edit has ended it.
func (m *Meter) editSecret(name string, edit func(*tokenSecret)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	secret := m.secrets[name]
	if secret == nil {
		secret = &tokenSecret{holders: map[Digest]int{}}
		m.secrets[name] = secret
	}
	edit(secret)
	if secret.onlyPresentIsHeld() {
		m.report.TokenSecretGap = max(m.report.TokenSecretGap, secret.gap())
		secret.opened = time.Time{}
	}
}

// SecretHolds notes the token that a Secret, named namespace/name, has now.
func (m *Meter) SecretHolds(name string, token Digest) {
	m.editSecret(name, func(s *tokenSecret) {
		if token != s.present && s.holders[s.present] > 0 && s.opened.IsZero() {
			s.opened = time.Now()
		}
		s.present = token
	})
}

// PodHolds notes that a pod has read a token from a Secret, and holds it until release is called.
func (m *Meter) PodHolds(name string, token Digest) (release func()) {
	m.editSecret(name, func(s *tokenSecret) { s.holders[token]++ })
	return func() {
		m.editSecret(name, func(s *tokenSecret) {
			s.holders[token]--
			if s.holders[token] == 0 {
				delete(s.holders, token)
			}
		})
	}
}
