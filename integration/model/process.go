package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/internal/wait"
)

var (
	errKilled   = errors.New("killed")
	errTimedOut = errors.New("the request timed out")
)

type service string

const (
	s3         service = "s3"
	ec2        service = "ec2"
	kubernetes service = "kubernetes"
	probes     service = "probe"
	sts        service = "sts"
	kopsBinary service = "kops"
	kopsChild  service = "kops update" // a write by an update under way
)

type effect bool

const (
	reads  effect = false
	writes effect = true
)

// call is one request of a process to the world.
type call struct {
	service       service
	verb, subject string
	effect        effect
}

func (c call) String() string {
	return fmt.Sprint(c.service, " ", c.verb, " ", strings.TrimPrefix(c.subject, configBase+"/"))
}

// entry is a write that reached the world, or something that befell it.
type entry struct {
	call
	at      time.Time
	process int
}

// process is one run of rotator. All but its output is guarded by the world's lock.
type process struct {
	world *world
	id    int
	ctx   context.Context
	stop  context.CancelCauseFunc
	output

	cache                kube.Index
	identity             credentials
	watching, reachesAPI bool

	killed      bool
	frozenUntil time.Time
	calls       map[service]int
	// refuse may fail a call before it has any effect, and loseReply after.
	refuse, loseReply func(call) error
}

func (w *world) newProcess() *process {
	p := &process{world: w, calls: map[service]int{}}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	w.with(func() {
		w.started++
		p.id, w.processes = w.started, append(w.processes, p)
	})
	return p
}

// kill is kill -9: nothing that the process does from now on reaches the world.
func (p *process) kill() {
	p.killed = true
	p.exit()
}

func (p *process) interrupt() { p.stop(fault.Interrupted.Errorf("interrupted")) }

func (p *process) exit() {
	p.world.processes = slices.DeleteFunc(p.world.processes, func(other *process) bool { return other == p })
	p.stop(errKilled)
}

func (p *process) edges() (rotation.Edges, error) {
	cluster, err := kops.Open(p.ctx, bucket{p}, stateStore, clusterName)
	return rotation.Edges{
		Cluster: cluster, Store: bucket{p}, Cloud: account{p}, Kube: client{p, &p.cache}, Kops: tool{p},
		Probe: network{p}, STS: network{p}, NewKey: p.world.newKey, Progress: &p.output,
	}, err
}

// do makes a call, unless the process is stopped or frozen. The handler runs with the world locked.
func (p *process) do(ctx context.Context, c call, handle func(*world) error) error {
	w := p.world
	if w.shape.latency > 0 && c.service != kopsChild {
		if err := wait.Sleep(ctx, w.shape.latency); err != nil {
			return err
		}
	}
	var frozenFor time.Duration
	err := ctx.Err()
	w.with(func() {
		if c.service != kopsChild {
			frozenFor = time.Until(p.frozenUntil)
		}
		if err == nil && frozenFor <= 0 {
			err = p.deliver(c, handle)
		}
	})
	if frozenFor > 0 {
		// Goroutines cannot be frozen, so what they try meanwhile is never sent.
		time.Sleep(frozenFor)
		return errTimedOut
	}
	return err
}

func (p *process) deliver(c call, handle func(*world) error) error {
	w := p.world
	if c.effect == writes && w.observe != nil && !p.killed {
		w.observe(c, false)
	}
	if p.killed {
		return errKilled
	}
	p.calls[c.service]++
	if p.refuse != nil {
		if err := p.refuse(c); err != nil {
			return err
		}
	}
	var before standingOfAll
	if c.effect == writes {
		before = w.standingOfAll()
	}
	if err := handle(w); err != nil || c.effect == reads {
		return err
	}
	w.judgeHarm(c, before)
	w.changes++
	w.history = append(w.history, entry{c, time.Now(), p.id})
	w.judgeWrite(p, c)
	if w.observe != nil {
		w.observe(c, true)
	}
	if p.loseReply != nil {
		return p.loseReply(c)
	}
	return nil
}

// unless returns the value unless there is an error, so that a lost reply tells nothing.
func unless[T any](err error, value T) (T, error) {
	if err != nil {
		var none T
		return none, err
	}
	return value, nil
}
