// Package traffic is what a sample pod does, simulated or in a container: it is the least forgiving client
// of the API. It keeps the CA and token that it started with, and opens a new connection for each call.
package traffic

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"rotator/integration/lab/network"
	"rotator/integration/lab/report"
)

const (
	interval = time.Second
	// patience is how long a call is tried before the API counts as unavailable.
	patience = 10 * time.Second
	// tryTimeout leaves time for another server when one hangs.
	tryTimeout = 4 * time.Second
)

// ErrUnauthorized is a 401.
var ErrUnauthorized = errors.New("401 Unauthorized")

// Client is one pod's view of the API.
type Client struct {
	CA, Token []byte
	Dial      network.Dialer
	// Counts makes each call add one to the counter, instead of only asking for the version.
	Counts bool
	// Scraped, if set, makes each call ask every node's kubelet for its metrics, and hears of those that answered.
	Scraped func(node string)
	// Turn waits until the client may begin a call.
	Turn func(context.Context) error
	// Done takes the result of each call, after any retries.
	Done func(Result)
}

// Run calls the API about once a second, until ctx ends.
func (c Client) Run(ctx context.Context) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	transport := &http.Transport{
		DialContext:       c.Dial.DialContext,
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: roots, CurvePreferences: []tls.CurveID{tls.X25519}},
	}
	ticks := time.Tick(interval)
	awaitTick := func() bool {
		select {
		case <-ctx.Done():
			return false
		case <-ticks:
			return true
		}
	}
	for c.Turn(ctx) == nil {
		began := time.Now()
		result := c.try(ctx, transport)
		// Only an outage is waited out. A refusal counts at once.
		for result.Kind == report.Unavailable && time.Since(began) < patience && awaitTick() {
			result = c.try(ctx, transport)
		}
		if ctx.Err() != nil {
			return
		}
		c.Done(result)
		if !awaitTick() {
			return
		}
	}
}

func (c Client) try(ctx context.Context, transport *http.Transport) Result {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	if c.Counts {
		return c.count(ctx, transport)
	}
	if c.Scraped != nil {
		return c.scrape(ctx, transport)
	}
	_, err := c.call(ctx, transport, http.MethodGet, "/version", nil)
	return Classify(err)
}

func (c Client) call(ctx context.Context, transport http.RoundTripper, method, path string, body []byte) ([]byte, error) {
	return c.send(ctx, transport, method, "https://kubernetes.default.svc"+path, body)
}

func (c Client) send(ctx context.Context, transport http.RoundTripper, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(c.Token))
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return io.ReadAll(response.Body)
	case http.StatusUnauthorized:
		return nil, ErrUnauthorized
	}
	return nil, fmt.Errorf("%s answered %s", request.Host, response.Status)
}

// Classify tells a refusal from any other error.
func Classify(err error) Result {
	if err == nil {
		return Result{}
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, ErrUnauthorized) {
		return Result{Kind: report.AuthFailure, Why: err.Error()}
	}
	return Result{Kind: report.Unavailable, Why: err.Error()}
}
