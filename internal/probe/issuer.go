package probe

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	jose "github.com/go-jose/go-jose/v4"

	"rotator/pkg/pki"
)

// IssuerKeys names those of the keys that a token issuer publishes. It compares the
// keys themselves, because kOps' discovery service gives them other `kid`s than tokens have.
func (p *Prober) IssuerKeys(ctx context.Context, issuer string, keys []pki.Key) ([]string, error) {
	response, err := p.Transport.Do(ctx, Request{Target: Issuer, Address: issuer, Path: "/openid/v1/jwks"})
	if err != nil {
		return nil, err
	}
	if response.Status != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", response.Status)
	}
	var set jose.JSONWebKeySet
	if json.Unmarshal(response.Body, &set) != nil {
		return nil, errors.New("its answer is not a JWKS")
	}
	var ids []string
	for _, key := range keys {
		if key.Certificate != nil && slices.ContainsFunc(set.Keys, func(published jose.JSONWebKey) bool {
			der, err := x509.MarshalPKIXPublicKey(published.Key)
			return err == nil && bytes.Equal(der, key.Certificate.RawSubjectPublicKeyInfo)
		}) {
			ids = append(ids, key.ID)
		}
	}
	return ids, nil
}
