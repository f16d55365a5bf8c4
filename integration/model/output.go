package model

import (
	"strings"
	"sync"
	"time"
)

// output is a progress.Reporter that keeps what it is told.
type output struct {
	mu      sync.Mutex
	lines   []string
	waiting string
	// onPhase, if set, is called as each phase starts.
	onPhase func(name string)
}

func (o *output) say(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines = append(o.lines, time.Since(epoch).String()+" "+line)
}

func (o *output) text() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Join(o.lines, "\n")
}

func (o *output) Begin([]string, int, time.Duration) {}
func (o *output) Count(string, int, int)             {}
func (o *output) Step(text string)                   { o.say("step: " + text) }
func (o *output) Info(message string)                { o.say(message) }
func (o *output) Warn(message string)                { o.say("warning: " + message) }

func (o *output) Phase(name string) {
	o.say("phase: " + name)
	if o.onPhase != nil {
		o.onPhase(name)
	}
}

func (o *output) Waiting(reason string) {
	o.mu.Lock()
	changed := reason != o.waiting
	o.waiting = reason
	o.mu.Unlock()
	if changed && reason != "" {
		o.say("waiting for " + reason)
	}
}
