package progress

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"rotator/internal/text"
)

// Format is a way to show progress.
type Format string

// The formats.
const (
	Auto  Format = "auto" // live on a terminal, and Plain elsewhere
	Plain Format = "plain"
	JSON  Format = "json"
)

const tickEvery = 250 * time.Millisecond

// Display is the Reporter that an operator sees.
type Display struct {
	mu     sync.Mutex
	now    position
	view   view
	closed chan struct{}
}

// view shows what the Display hears, one call at a time.
type view interface {
	record(event event, at position)
	tick(at position)
	close()
}

// event is something that stays on record.
type event struct {
	kind    string
	message string
}

// The kinds of event, as JSON logs name them.
const (
	began     = "begin"
	phased    = "phase"
	stepped   = "step"
	counted   = "count"
	waited    = "waiting"
	informed  = "info"
	warned    = "warning"
	heartbeat = "heartbeat"
	failed    = "error"
)

// position is where a run stands.
type position struct {
	started      time.Time
	estimatedEnd time.Time
	phases       []string
	phasesDone   int
	phase        string
	step         string
	count        count
	countBegan   time.Time
	countBeganAt int // a resumed roll does not start at 0
	countMoved   time.Time
	waiting      string
	waitingSince time.Time
}

type count struct {
	noun        string
	done, total int
}

// New starts a display, which the caller must Close. Until the first step it says that it is busy with activity.
func New(w io.Writer, format Format, activity string) *Display {
	if format == Auto && text.ScreenOf(w).Terminal {
		return start(&live{w: w, screen: func() text.Screen { return text.ScreenOf(w) }}, activity)
	}
	return start(newLog(w, format), activity)
}

func start(v view, activity string) *Display {
	d := &Display{view: v, now: position{started: time.Now(), step: activity}, closed: make(chan struct{})}
	go func() {
		ticks := time.Tick(tickEvery)
		for {
			select {
			case <-ticks:
				d.change(func() { d.view.tick(d.now) })
			case <-d.closed:
				return
			}
		}
	}()
	return d
}

// Close clears what is redrawn. Nothing is written after it, and it may be called again.
func (d *Display) Close() {
	d.change(func() {
		d.view.close()
		close(d.closed)
	})
}

func (d *Display) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.closed:
	default:
		edit()
	}
}

// Begin implements Reporter.
func (d *Display) Begin(phases []string, done int, estimate time.Duration) {
	d.change(func() {
		again := d.now.phases != nil
		d.now.phases, d.now.phasesDone = phases, done
		message := fmt.Sprintf("phases: %s (%d done)", strings.Join(phases, ", "), done)
		if estimate > 0 {
			d.now.estimatedEnd = time.Now().Add(estimate)
			message += "; this run should take about " + text.Span(estimate)
		}
		if !again {
			d.view.record(event{began, message}, d.now)
		}
	})
}

// Phase implements Reporter.
func (d *Display) Phase(name string) {
	d.change(func() {
		d.now.phase, d.now.step, d.now.count, d.now.waiting = name, "", count{}, ""
		message := "phase " + name
		if i := slices.Index(d.now.phases, name); i >= 0 {
			d.now.phasesDone = i
			message = fmt.Sprintf("phase %d of %d: %s", i+1, len(d.now.phases), name)
		}
		d.view.record(event{phased, message}, d.now)
	})
}

// Step implements Reporter.
func (d *Display) Step(step string) {
	d.change(func() {
		d.now.step, d.now.count, d.now.waiting = step, count{}, ""
		d.view.record(event{stepped, step}, d.now)
	})
}

// Count implements Reporter.
func (d *Display) Count(noun string, done, total int) {
	d.change(func() {
		if noun != d.now.count.noun || done < d.now.countBeganAt {
			d.now.countBegan, d.now.countBeganAt = time.Now(), done
		}
		if next := (count{noun, done, total}); next != d.now.count {
			d.now.count, d.now.countMoved = next, time.Now()
			d.view.tick(d.now)
		}
	})
}

// Waiting implements Reporter.
func (d *Display) Waiting(reason string) {
	d.change(func() {
		if reason != d.now.waiting {
			d.now.waiting, d.now.waitingSince = reason, time.Now()
		}
	})
}

// Info implements Reporter.
func (d *Display) Info(message string) {
	d.change(func() { d.view.record(event{informed, message}, d.now) })
}

// Warn implements Reporter.
func (d *Display) Warn(message string) {
	d.change(func() { d.view.record(event{warned, message}, d.now) })
}

func (c count) String() string { return fmt.Sprintf("%d of %d %s", c.done, c.total, c.noun) }

// stepLeft extends the pace of the step so far. It is 0 until that pace is known.
func (p position) stepLeft() time.Duration {
	advanced := p.count.done - p.countBeganAt
	if advanced <= 0 || p.count.done >= p.count.total {
		return 0
	}
	each := p.countMoved.Sub(p.countBegan) / time.Duration(advanced)
	return max(0, each*time.Duration(p.count.total-p.count.done)-time.Since(p.countMoved))
}

func (p position) left() time.Duration { return max(time.Until(p.estimatedEnd), p.stepLeft()) }

func (p position) times() string {
	spent := text.Span(time.Since(p.started)) + " spent"
	switch left := p.left(); {
	case p.estimatedEnd.IsZero():
		return spent
	case left >= time.Minute:
		return spent + ", about " + text.Span(left.Round(time.Minute)) + " left"
	case left > 0:
		return spent + ", under a minute left"
	}
	return spent + ", longer than estimated"
}

func (p position) waitingText() string {
	return "waiting for " + strings.TrimPrefix(p.waiting, "waiting for ")
}
