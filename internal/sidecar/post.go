package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const postTimeout = 10 * time.Second

// Post sends each notice to the program over loopback.
//
// The credentials that it presents, and the CA that it trusts, may be the very files that
// changed. The program knows only the old ones until it is told, so those are tried next.
type Post struct {
	url     *url.URL
	options PostOptions
	earlier []access
}

// PostOptions say how the program is known, and how the sidecar shows who it is.
type PostOptions struct {
	CAFile, ServerName string
	Insecure           bool
	HeaderFiles        []string // [NAME=]FILE
	TokenFile          string
	User, PasswordFile string
}

var postTarget = regexp.MustCompile(`^(?i:(https?):(?://)?)?(?i:(localhost|127\.0\.0\.1|\[::1\])?:)?(\d+)([/?].*)?$`)

// NewPost reads [https://][localhost:]PORT[/PATH]. There is no way to name another host.
// No error quotes the target, whose path or query may hold a token.
func NewPost(target string, options PostOptions) (*Post, error) {
	malformed := errors.New("--post is not PORT[/PATH] or a URL on localhost, such as 8080/reload or https://localhost:8443/reload")
	parts := postTarget.FindStringSubmatch(target)
	switch {
	case parts == nil && strings.Contains(target, "@"):
		return nil, errors.New("--post takes no password; give it with --post-user and --post-password-file")
	case parts == nil:
		return nil, malformed
	}
	scheme, host := cmp.Or(strings.ToLower(parts[1]), "http"), "127.0.0.1"
	if parts[2] == "[::1]" {
		host = "::1"
	} else if strings.EqualFold(parts[2], "localhost") {
		options.ServerName = cmp.Or(options.ServerName, "localhost")
	}
	port, portErr := strconv.ParseUint(parts[3], 10, 16)
	address, err := url.Parse(scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(port))) + parts[4])
	if err != nil || portErr != nil || port == 0 {
		return nil, malformed
	}
	return &Post{url: address, options: options}, nil
}

// Secure reports whether it uses HTTPS.
func (p *Post) Secure() bool { return p.url.Scheme == "https" }

// Remember reads the credentials that the program is likely to have started with.
func (p *Post) Remember() error {
	current, err := p.options.read()
	if err == nil {
		p.earlier = []access{current}
	}
	return err
}

// Notify succeeds on a 2xx answer.
func (p *Post) Notify(ctx context.Context, change Change) error {
	content, err := notice(change)
	if err == nil {
		err = p.deliver(ctx, content)
	}
	if err != nil {
		return fmt.Errorf("POST to %s://%s: %w", p.url.Scheme, p.url.Host, err)
	}
	return nil
}

func (p *Post) deliver(ctx context.Context, content []byte) error {
	current, err := p.options.read()
	if err != nil {
		return err
	}
	known := slices.Concat([]access{current}, p.earlier)
	transport := p.transport(known)
	for i, tried := range known {
		if slices.ContainsFunc(known[:i], tried.sameHeaders) {
			continue
		}
		var status int
		if status, err = p.send(ctx, transport, tried.header, content); err != nil {
			return err
		}
		if status/100 == 2 {
			p.earlier = []access{current, {header: tried.header}}
			return nil
		}
		// The server's own words for it could echo the request.
		err = fmt.Errorf("%d %s", status, http.StatusText(status))
		if status != http.StatusUnauthorized && status != http.StatusForbidden {
			break
		}
	}
	return err
}

func (p *Post) transport(known []access) *http.Transport {
	config := &tls.Config{ServerName: p.options.ServerName, InsecureSkipVerify: p.options.Insecure, MinVersion: tls.VersionTLS12}
	if p.options.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		for _, each := range known {
			config.RootCAs.AppendCertsFromPEM(each.roots)
		}
	}
	return &http.Transport{DisableKeepAlives: true, TLSClientConfig: config} // and no proxy
}

// send uses no http.Client, which would follow redirects and quote the URL in its errors.
func (p *Post) send(ctx context.Context, transport *http.Transport, header http.Header, content []byte) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url.String(), bytes.NewReader(content))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	maps.Copy(request.Header, header)
	request.Host = cmp.Or(header.Get("Host"), request.Host)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}
