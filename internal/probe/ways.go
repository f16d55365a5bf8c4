package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// sampled machines of a group must all be silent one way before that way is taken to be closed for the rest.
const sampled = 4

// A way leads to a port of an instance.
type way int

const (
	direct way = iota
	forward
)

// door is a port of an instance group, which is what a firewall opens or closes.
type door struct {
	group string
	port  int
}

// call is a request for one instance.
type call struct {
	cloud.Instance
	request Request
}

func (c call) door() door { return door{c.InstanceGroup, c.request.Port} }

// attempt is a call on its way.
type attempt struct {
	call
	response Response
	answered bool
	by       way
	failures [2]error // by way
}

// noWay says why neither way led to a server.
type noWay struct{ direct, forward error }

func (e noWay) Error() string {
	return fmt.Sprintf("directly: %v; by port-forward: %v", e.direct, e.forward)
}

var (
	errClosed   = errors.New("closed for the others of its group")
	errStranger = errors.New("a server that is not of this cluster answers there")
)

// reach makes each call by whichever way is open, and returns the answers in order.
func (p *Prober) reach(ctx context.Context, calls []call) []Server {
	attempts := make([]*attempt, len(calls))
	var sample, rest []*attempt
	seen := map[door]int{}
	for i, call := range calls {
		attempts[i] = &attempt{call: call}
		if call.Address == "" {
			continue
		}
		if seen[call.door()]++; seen[call.door()] <= sampled {
			sample = append(sample, attempts[i])
		} else {
			rest = append(rest, attempts[i])
		}
	}
	p.tryWays(ctx, sample, nil)
	p.tryWays(ctx, rest, p.learn(sample))

	servers := make([]Server, len(calls))
	for i, attempt := range attempts {
		servers[i] = attempt.server()
	}
	return servers
}

// learn remembers which way to try first, and returns those that are not worth trying at all.
func (p *Prober) learn(sample []*attempt) (closed map[door][2]bool) {
	if p.forwarded == nil {
		p.forwarded = map[door]bool{}
	}
	byDoor := map[door][]*attempt{}
	for _, attempt := range sample {
		byDoor[attempt.door()] = append(byDoor[attempt.door()], attempt)
	}
	closed = map[door][2]bool{}
	for door, attempts := range byDoor {
		alwaysFailed := func(way way) bool {
			return !slices.ContainsFunc(attempts, func(a *attempt) bool { return a.failures[way] == nil })
		}
		worked := func(way way) bool {
			return slices.ContainsFunc(attempts, func(a *attempt) bool { return a.answered && a.by == way })
		}
		closed[door] = [2]bool{alwaysFailed(direct), alwaysFailed(forward)}
		p.forwarded[door] = worked(forward) && !worked(direct)
	}
	return closed
}

func (p *Prober) tryWays(ctx context.Context, attempts []*attempt, closed map[door][2]bool) {
	_ = wait.Each(ctx, attempts, func(a *attempt) error { // each failure is in its attempt
		for _, way := range p.waysTo(a.door()) {
			if closed[a.door()][way] {
				a.failures[way] = errClosed
				continue
			}
			response, err := p.Transport.Do(ctx, a.going(way))
			// From outside the VPC a private address may lead elsewhere, and a proxy may answer in its place.
			// A member with a foreign CA would have refused.
			stranger := err == nil && way == direct && a.request.metStranger(response)
			if stranger && response.Status == http.StatusOK {
				err = errStranger
			}
			if a.failures[way] = err; err != nil {
				continue
			}
			a.response, a.answered, a.by = response, true, way
			if !stranger {
				break
			}
		}
		return nil
	})
}

func (p *Prober) waysTo(door door) []way {
	if p.forwarded[door] {
		return []way{forward, direct}
	}
	return []way{direct, forward}
}

func (c call) going(way way) Request {
	request := c.request
	request.Address = c.Address
	if way == forward {
		request.ForwardTo = c.ID
	}
	return request
}

func (a *attempt) server() Server {
	server := answerOf(a.ID, a.response, a.by)
	switch {
	case a.answered:
	case a.Address == "":
		server.Err = errNoAddress
	case a.failures[direct] == nil || a.failures[forward] == nil:
		server.Err = errNotAsked
	default:
		server.Err = noWay{a.failures[direct], a.failures[forward]}
	}
	return server
}
