// Package webhook posts to a URL that is a secret. No error holds a part of it.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	_ "golang.org/x/crypto/x509roots/fallback" // the image holds no certificates
)

const timeout = 10 * time.Second

// Hook is a URL that takes POSTs.
type Hook struct {
	url    *url.URL
	client *http.Client
}

// New returns a hook that is reached through the proxy, or if that is empty through the environment's.
func New(address, proxy string) (*Hook, error) {
	target, err := parseURL(address, "http", "https")
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if proxy != "" {
		through, err := parseURL(proxy, "http", "https", "socks5")
		if err != nil {
			return nil, fmt.Errorf("its proxy: %w", err)
		}
		transport.Proxy = http.ProxyURL(through)
	}
	// Following a redirect would turn the POST into a GET, and call that a success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Hook{target, &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: stay}}, nil
}

func parseURL(typed string, schemes ...string) (*url.URL, error) {
	typed = strings.TrimSpace(typed)
	parsed, err := url.Parse(typed)
	switch {
	case strings.ContainsFunc(typed, unicode.IsSpace):
		return nil, errors.New("it is not a URL, since it has a space or a line break in it")
	case err != nil || parsed.Hostname() == "" || !slices.Contains(schemes, parsed.Scheme):
		return nil, errors.New("it is not a URL that begins with https:// or http://")
	}
	return parsed, nil
}

// Refusal is an answer other than success.
type Refusal int

func (r Refusal) Error() string {
	return fmt.Sprintf("the answer was %d %s", int(r), http.StatusText(int(r)))
}

// Final reports whether the same request would only be refused again.
func (r Refusal) Final() bool {
	return r < http.StatusInternalServerError && r != http.StatusTooManyRequests && r != http.StatusRequestTimeout
}

// Post makes one try.
func (h *Hook) Post(ctx context.Context, contentType string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url.String(), bytes.NewReader(body))
	if err != nil {
		return h.discreet(err)
	}
	request.Header.Set("Content-Type", contentType)
	response, err := h.client.Do(request)
	if err != nil {
		return h.discreet(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return Refusal(response.StatusCode)
	}
	return nil
}

// discreet hides the host too, since some services put the secret there.
func (h *Hook) discreet(err error) error {
	if quoting, is := errors.AsType[*url.Error](err); is {
		err = quoting.Err
	}
	message := err.Error()
	for _, part := range []string{h.url.RawQuery, strings.Trim(h.url.EscapedPath(), "/"), h.url.Hostname()} {
		if len(part) > len("post") { // a shorter one is no secret, and could be part of any word
			message = strings.ReplaceAll(message, part, "***")
		}
	}
	return errors.New(message)
}
