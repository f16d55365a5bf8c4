// Package network stands in for a VPC: load balancers, and a proxy that maps instance addresses to loopback.
package network

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// Dialer opens a connection to one destination.
type Dialer func(context.Context) (net.Conn, error)

// To dials a TCP address.
func To(address string) Dialer {
	return func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
}

// DialContext suits an http.Transport, whose choice of address it ignores.
func (d Dialer) DialContext(ctx context.Context, _, _ string) (net.Conn, error) { return d(ctx) }

// Check is a health check in TCP.
func (d Dialer) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	conn, err := d(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Forward joins each connection to the listener with one from d, until the listener is closed.
func (d Dialer) Forward(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if server, err := d(context.Background()); err == nil {
				join(client, client, server)
			}
		}()
	}
}

// join copies both ways until either side ends, then closes both.
func join(client net.Conn, fromClient io.Reader, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, fromClient)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
	client.Close()
}

// Balancer spreads connections over its targets in turn. The zero value has no targets.
type Balancer struct {
	mu      sync.Mutex
	targets map[string]*target
	turn    int
}

type target struct {
	dial    Dialer
	removed context.Context
	remove  context.CancelFunc
}

// Set adds or removes a target. Removing one ends its open connections.
func (b *Balancer) Set(id string, dial Dialer, member bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch current := b.targets[id]; {
	case member && current == nil:
		if b.targets == nil {
			b.targets = map[string]*target{}
		}
		removed, remove := context.WithCancel(context.Background())
		b.targets[id] = &target{dial: dial, removed: removed, remove: remove}
	case !member && current != nil:
		current.remove()
		delete(b.targets, id)
	}
}

// Dial connects to the next target.
func (b *Balancer) Dial(ctx context.Context) (net.Conn, error) {
	next := b.next()
	if next == nil {
		return nil, errors.New("the balancer has no target")
	}
	conn, err := next.dial(ctx)
	if err != nil {
		return nil, err
	}
	return &balancedConn{Conn: conn, stopWaiting: context.AfterFunc(next.removed, func() { conn.Close() })}, nil
}

func (b *Balancer) next() *target {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids := slices.Sorted(maps.Keys(b.targets))
	if len(ids) == 0 {
		return nil
	}
	b.turn++
	return b.targets[ids[b.turn%len(ids)]]
}

// balancedConn is closed when its target is removed, and stops waiting for that once it is closed.
type balancedConn struct {
	net.Conn
	stopWaiting func() bool
}

func (c *balancedConn) Close() error {
	c.stopWaiting()
	return c.Conn.Close()
}
