// Package sidecar keeps a pod's files current and tells its program when they change.
package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// retryInterval paces failed notices, and rereads in case an event was missed.
const retryInterval = time.Second

var errNotReadYet = errors.New("the API server has not answered yet")

// Source keeps files in a directory.
type Source interface {
	Dir() string
	// Start calls wake whenever the files may have changed, until ctx ends.
	Start(ctx context.Context, wake func()) error
	// Refresh returns the files, once they are readable in Dir.
	Refresh() (Files, error)
}

// Notifier tells the program of a change. After an error it is asked again.
type Notifier interface {
	Notify(ctx context.Context, change Change) error
}

// Change is what a notifier has to tell.
type Change struct {
	Keys  []string // sorted
	Files Files
}

// Sidecar is one run of `rotator sync`.
type Sidecar struct {
	Source    Source
	Keys      []string // the keys worth a notice; empty for all
	Notifiers []Notifier
	Child     *Child // started once there are files; may be nil
	StateDir  string // may be empty
	Once      bool   // return after the first refresh
	Log       *slog.Logger

	files    Files // the last good ones
	state    *state
	owed     [][]string      // for each notifier
	problems map[string]bool // those already logged
}

// Run works until ctx ends or the child exits. It returns the child's error, if any.
func (s *Sidecar) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	if err := s.Source.Start(ctx, wake); err != nil {
		return err
	}
	if err := s.resume(); err != nil {
		return err
	}

	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	justStarted := true // the API server has had less than one interval to answer
	for {
		refreshErr := s.refresh()
		if s.Once && refreshErr == nil {
			return nil
		}
		// The last good files will do for a child when the API server does not answer at once.
		filesWillDo := refreshErr == nil || s.files != nil && !justStarted
		if s.Child.pending() && filesWillDo {
			if err := s.startChild(); err != nil {
				return err
			}
		}
		if justStarted && errors.Is(refreshErr, errNotReadYet) {
			refreshErr = nil
		}
		s.report(refreshErr, s.notify(ctx))

		select {
		case <-woken:
		case <-ticker.C:
			justStarted = false
		case err := <-s.Child.exited():
			return err
		case <-ctx.Done():
			if s.Once {
				return ctx.Err()
			}
			return s.Child.stop()
		}
	}
}

// resume picks up from whatever an earlier run in this pod left.
func (s *Sidecar) resume() error {
	s.owed = make([][]string, len(s.Notifiers))
	files, err := readFiles(s.Source.Dir())
	if err != nil {
		return nil // there was no earlier run
	}
	s.files, s.state = files, loadState(s.StateDir)
	if s.state != nil {
		s.owe(s.state.Owed)
		s.owe(s.state.advance(files))
		return s.save()
	}
	s.state = newState(files)
	if everUpdated(s.Source.Dir()) {
		// Something changed since the pod began, and nothing says what.
		s.owe(slices.Collect(maps.Keys(files)))
	}
	return s.save()
}

func (s *Sidecar) refresh() error {
	files, err := s.Source.Refresh()
	if err != nil {
		return err
	}
	s.files = files
	if s.state == nil {
		s.state = newState(files)
		return s.save()
	}
	changed := s.state.advance(files)
	if len(changed) == 0 {
		return nil
	}
	s.Log.Info("files changed", "keys", changed)
	s.owe(changed)
	return s.save()
}

// startChild forgives what was owed, since a new child reads the current files.
func (s *Sidecar) startChild() error {
	clear(s.owed)
	if err := s.save(); err != nil {
		return err
	}
	return s.Child.start(s.files)
}

func (s *Sidecar) owe(keys []string) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return len(s.Keys) > 0 && !slices.Contains(s.Keys, key) })
	for i := range s.owed {
		s.owed[i] = union(s.owed[i], keys)
	}
}

func (s *Sidecar) notify(ctx context.Context) error {
	if s.Child.pending() {
		return nil
	}
	var failures error
	for i, notifier := range s.Notifiers {
		if len(s.owed[i]) == 0 {
			continue
		}
		err := notifier.Notify(ctx, Change{Keys: s.owed[i], Files: s.files})
		if err == nil {
			s.Log.Info("notified", "keys", s.owed[i])
			s.owed[i] = nil
			err = s.save()
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s *Sidecar) save() error {
	s.state.Owed = union(s.owed...)
	return s.state.save(s.StateDir)
}

// report logs each problem when it begins, and not on every retry.
func (s *Sidecar) report(problems ...error) {
	current := map[string]bool{}
	for _, problem := range problems {
		if problem == nil {
			continue
		}
		current[problem.Error()] = true
		if !s.problems[problem.Error()] {
			s.Log.Warn("will try again", "error", problem)
		}
	}
	s.problems = current
}

func union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}
