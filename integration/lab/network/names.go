package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// Names is a DNS zone of addresses. The zero value is empty.
type Names struct {
	mu      sync.Mutex
	records map[string][]string
	turn    int
}

// Add gives a name one more address after the lag, until the returned function is called.
func (n *Names) Add(name, ip string, lag time.Duration) (remove func()) {
	added := make(chan struct{})
	time.AfterFunc(lag, func() {
		n.edit(name, func(ips []string) []string { return append(ips, ip) })
		close(added)
	})
	return func() {
		<-added
		n.edit(name, func(ips []string) []string {
			i := slices.Index(ips, ip)
			return slices.Delete(ips, i, i+1)
		})
	}
}

func (n *Names) edit(name string, change func([]string) []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.records == nil {
		n.records = map[string][]string{}
	}
	n.records[name] = change(n.records[name])
}

// Lookup returns a name's addresses, each of which comes first in turn.
func (n *Names) Lookup(name string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	ips := n.records[name]
	n.turn++
	first := n.turn % max(1, len(ips))
	return slices.Concat(ips[first:], ips[:first])
}

// addressTimeout is how long Go waits for each of three addresses, with client-go's limit of 30 s.
const addressTimeout = 10 * time.Second

// Dialer tries a name's addresses one after another, as a client does.
func (n *Names) Dialer(name string, to func(ip string) Dialer) Dialer {
	return func(ctx context.Context) (net.Conn, error) {
		err := errors.New(name + " has no address")
		for _, ip := range n.Lookup(name) {
			try, cancel := context.WithTimeout(ctx, addressTimeout)
			var conn net.Conn
			conn, err = to(ip)(try)
			cancel()
			if err == nil {
				return conn, nil
			}
		}
		return nil, err
	}
}

// Serve answers queries until the socket is closed.
func (n *Names) Serve(socket net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		size, client, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		if answer, err := n.answer(query.ID, query.Questions[0]).Pack(); err == nil {
			_, _ = socket.WriteTo(answer, client)
		}
	}
}

func (n *Names) answer(id uint16, question dnsmessage.Question) *dnsmessage.Message {
	answer := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	if question.Type != dnsmessage.TypeA {
		return answer
	}
	for _, ip := range n.Lookup(strings.TrimSuffix(question.Name.String(), ".")) {
		answer.Answers = append(answer.Answers, dnsmessage.Resource{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: netip.MustParseAddr(ip).As4()},
		})
	}
	return answer
}
