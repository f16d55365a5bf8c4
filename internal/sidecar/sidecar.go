// Package sidecar keeps a pod's files current and tells its program when they change.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

// retryInterval paces failed notices, and rereads in case an event was missed.
const retryInterval = time.Second

var errNotReadYet = errors.New("the API server has not answered yet")

// Source keeps files in a directory.
type Source interface {
	// Existing returns the files that are there at the start, or nil, and the keys that may have changed since the pod began.
	Existing() (files Files, updated []string)
	// Start calls wake whenever the files may have changed, until ctx ends.
	Start(ctx context.Context, wake func()) error
	// Refresh returns the files, once the program can read them. They may come beside an error.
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
	// Serial is the same when a notifier is asked again, and nothing has changed meanwhile.
	Serial int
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
	owed     [][]string // for each notifier
	serial   int
	unsaved  bool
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
	s.resume()

	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	justStarted := true // the API server has had less than one interval to answer
	for {
		fresh, refreshErr := s.refresh()
		// Saved before any notice, so that one which is cut short is still owed.
		saveErr := s.save()
		if s.Once && fresh {
			s.report(refreshErr, saveErr)
			return nil
		}
		// The last good files will do for a child when the API server does not answer at once.
		filesWillDo := fresh || s.files != nil && !justStarted
		if s.Child.pending() && filesWillDo {
			// A new child reads the current files, so nothing is owed.
			clear(s.owed)
			s.unsaved = true
			if err := s.Child.start(s.files); err != nil {
				return err
			}
		}
		if justStarted && errors.Is(refreshErr, errNotReadYet) {
			refreshErr = nil
		}
		failures := s.notify(ctx)
		s.report(append([]error{refreshErr, s.save()}, failures...)...)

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
func (s *Sidecar) resume() {
	s.owed = make([][]string, len(s.Notifiers))
	files, updated := s.Source.Existing()
	if files == nil {
		return // there was no earlier run
	}
	s.files, s.state = files, loadState(s.StateDir)
	if s.state == nil {
		// If something changed since the pod began, nothing says what.
		s.begin(files)
		s.owe(updated)
		return
	}
	s.remember()
	s.owe(s.state.Owed)
	s.owe(s.state.advance(files))
}

// begin takes the first files as known to the program.
func (s *Sidecar) begin(files Files) {
	s.state, s.unsaved = newState(files), true
	s.remember()
	present := byKey(files)
	absent := slices.DeleteFunc(slices.Clone(s.Keys), func(key string) bool {
		_, found := present[key]
		return found || len(text.List(key)) > 1 // a list that was also kept whole
	})
	if len(absent) > 0 {
		s.Log.Warn("--keys names keys that no file has yet", "keys", absent)
	}
}

// remember waits for the first files, since a POST's credentials may be among them.
func (s *Sidecar) remember() {
	for _, notifier := range s.Notifiers {
		if post, ok := notifier.(*Post); ok {
			if err := post.Remember(); err != nil {
				s.Log.Warn("no POST can be sent until this is corrected", "error", err)
			}
		}
	}
}

// refresh reports whether the source gave its current files.
func (s *Sidecar) refresh() (fresh bool, err error) {
	files, err := s.Source.Refresh()
	if files == nil {
		return false, err
	}
	s.files = files
	if s.state == nil {
		s.begin(files)
	} else if changed := s.state.advance(files); len(changed) > 0 {
		s.Log.Info("files changed", "keys", union(words.Map(changed, keyOf)))
		s.owe(changed)
	}
	return true, err
}

func (s *Sidecar) owe(names []string) {
	s.unsaved = true
	keys := slices.DeleteFunc(words.Map(names, keyOf), func(key string) bool { return len(s.Keys) > 0 && !slices.Contains(s.Keys, key) })
	if len(keys) > 0 {
		s.serial++
	}
	for i := range s.owed {
		s.owed[i] = union(s.owed[i], keys)
	}
}

// notify returns each notifier's failure, or nil.
func (s *Sidecar) notify(ctx context.Context) []error {
	failures := make([]error, len(s.Notifiers))
	for i, notifier := range s.Notifiers {
		if len(s.owed[i]) == 0 || s.Child.pending() {
			continue
		}
		if failures[i] = notifier.Notify(ctx, Change{Keys: s.owed[i], Files: s.files, Serial: s.serial}); failures[i] == nil {
			s.Log.Info("notified", "keys", s.owed[i])
			s.owed[i], s.unsaved = nil, true
		}
	}
	return failures
}

// save writes the state until that works. A refusal holds up neither a notice nor the child.
func (s *Sidecar) save() error {
	if !s.unsaved || s.state == nil {
		return nil
	}
	s.state.Owed = union(s.owed...)
	err := s.state.save(s.StateDir)
	s.unsaved = err != nil
	return err
}

// report logs each problem when it begins, and not on every retry.
func (s *Sidecar) report(problems ...error) {
	current := map[string]bool{}
	for i, problem := range problems {
		if problem == nil {
			continue
		}
		// The names of drafts, and the ports of connections, differ on every try.
		cause := problem
		if number, ok := errors.AsType[syscall.Errno](problem); ok {
			cause = number
		}
		identity := fmt.Sprint(i, cause)
		if current[identity] = true; !s.problems[identity] {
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
