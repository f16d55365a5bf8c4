package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/wait"
	"rotator/pkg/cloud"
	"rotator/pkg/pki"
)

const (
	// triesPerServer makes missing one of three servers behind a fair balancer a one-in-a-million event.
	triesPerServer = 12
	// failuresPerServer ends the tries early when the balancer itself is out of reach.
	failuresPerServer = 2
	// directRetry spares every probe the dial timeout where instances cannot be reached.
	directRetry = 5 * time.Minute
)

var (
	errNoAddress = errors.New("it has no address yet")
	errNotAsked  = errors.New("it was not asked")
)

// Prober asks every server of a kind the same question. It is not safe for concurrent use.
type Prober struct {
	Transport Transport
	Roots     []pki.Key
	Admin     pki.Key // signs the certificate for questions that need one
	Relay     Relay   // nil for a command that may start no pod

	admin           *tls.Certificate
	adminCA         *x509.Certificate
	reachedDirectly bool
	directFailedAt  time.Time
	forwarded       map[door]bool // port-forward was the way that worked last
}

// Server is one server's answer.
type Server struct {
	Name        string // its instance's ID, unless it was reached through the balancer
	Certificate *x509.Certificate
	Issuers     []*x509.Certificate // the rest of its chain
	Status      int
	Body        []byte
	Err         error

	way way
}

func answerOf(name string, response Response, way way) Server {
	return Server{Name: name, Certificate: response.Certificate, Issuers: response.Issuers, Status: response.Status, Body: response.Body, way: way}
}

// NoneAsked stands for the answers to a question that could not be put.
func NoneAsked(cause error) []Server { return []Server{{Name: "(all)", Err: cause}} }

// Servers returns the certificate that each API server presents.
func (p *Prober) Servers(ctx context.Context, masters []cloud.Instance) []Server {
	return p.ask(ctx, masters, Request{Path: "/livez/ping"})
}

// ask returns one entry for each master, with Err where there was no answer.
func (p *Prober) ask(ctx context.Context, masters []cloud.Instance, request Request) []Server {
	if request.Roots == nil {
		request.Roots = p.Roots
	}
	if len(masters) == 0 {
		return nil
	}
	if time.Since(p.directFailedAt) < directRetry {
		return p.askBalancer(ctx, len(masters), request)
	}
	direct := p.askEach(ctx, masters, request)
	// Where instances can be reached, silence means down, and the balancer could
	// only hide that behind a server that was not asked about.
	p.reachedDirectly = p.reachedDirectly || slices.ContainsFunc(direct, answered)
	if p.reachedDirectly {
		return direct
	}
	balanced := p.askBalancer(ctx, len(masters), request)
	if !slices.ContainsFunc(balanced, answered) {
		return direct
	}
	p.directFailedAt = time.Now()
	return balanced
}

func answered(server Server) bool { return server.Err == nil }

func (p *Prober) askEach(ctx context.Context, instances []cloud.Instance, request Request) []Server {
	servers := make([]Server, len(instances))
	positions := make([]int, len(instances))
	for i, instance := range instances {
		positions[i], servers[i] = i, Server{Name: instance.ID, Err: errNotAsked}
	}
	_ = wait.Each(ctx, positions, func(i int) error { // each failure is in its Server
		own := request
		own.Target, own.Address = APIServer, instances[i].Address
		if own.Address == "" {
			servers[i].Err = errNoAddress
			return nil
		}
		response, err := p.Transport.Do(ctx, own)
		servers[i] = answerOf(instances[i].ID, response, direct)
		servers[i].Err = err
		return nil
	})
	return servers
}

// askBalancer tells servers apart by their certificates, since each makes its own.
func (p *Prober) askBalancer(ctx context.Context, expected int, request Request) []Server {
	request.Target = Balancer
	var servers []Server
	failures, cause := 0, errors.New("neither its address nor the API's load balancer led to it")
	for range expected * triesPerServer {
		if len(servers) == expected || failures == expected*failuresPerServer {
			break
		}
		response, err := p.Transport.Do(ctx, request)
		if err != nil {
			failures, cause = failures+1, err
			continue
		}
		if !slices.ContainsFunc(servers, func(seen Server) bool { return seen.Certificate.Equal(response.Certificate) }) {
			name := fmt.Sprintf("with certificate %.8s", response.Certificate.SerialNumber.Text(16))
			servers = append(servers, answerOf(name, response, direct))
		}
	}
	for len(servers) < expected {
		servers = append(servers, Server{Name: fmt.Sprintf("%d of %d", len(servers)+1, expected), Err: cause})
	}
	return servers
}
