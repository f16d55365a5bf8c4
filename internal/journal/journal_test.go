package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/store"
)

// troubledStore holds one object. Its next requests meet the queued mishaps, one each.
type troubledStore struct {
	store.Store
	mu      sync.Mutex
	object  store.Object
	mishaps []mishap
}

// mishap stands in for a request, which it may deliver.
type mishap func(ctx context.Context, deliver func() error) error

func stalled(ctx context.Context, _ func() error) error {
	<-ctx.Done()
	return ctx.Err()
}

func replyStalled(ctx context.Context, deliver func() error) error {
	return errors.Join(deliver(), stalled(ctx, nil))
}

func failing(err error) mishap { return func(context.Context, func() error) error { return err } }

func (s *troubledStore) expect(mishaps ...mishap) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mishaps = mishaps
}

func (s *troubledStore) request(ctx context.Context, deliver func() error) error {
	s.mu.Lock()
	if len(s.mishaps) == 0 {
		defer s.mu.Unlock()
		return deliver()
	}
	next := s.mishaps[0]
	s.mishaps = s.mishaps[1:]
	s.mu.Unlock()
	return next(ctx, deliver)
}

func (s *troubledStore) Get(ctx context.Context, _ string) (object store.Object, err error) {
	err = s.request(ctx, func() error {
		object = s.object
		return nil
	})
	return object, err
}

func (s *troubledStore) Put(ctx context.Context, _ string, data []byte, version string) (next string, err error) {
	err = s.request(ctx, func() error {
		if version != s.object.Version {
			return store.ErrConflict
		}
		next = version + "+"
		s.object = store.Object{Data: data, Version: next}
		return nil
	})
	return next, err
}

func withLease(t *testing.T, name string, test func(*testing.T, context.Context, *Journal, *troubledStore)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			objects := &troubledStore{}
			j := &Journal{store: objects, cluster: &kops.Cluster{}, turn: make(chan struct{}, 1)}
			j.Propose(&checkpoint.State{Phases: checkpoint.Phases{{Name: "stage"}}})
			held, stop, err := j.Acquire(t.Context(), "a test")
			if err != nil {
				t.Fatal(err)
			}
			defer stop()
			test(t, held, j, objects)
		})
	})
}

func finishStage(state *checkpoint.State) { state.FinishPhase("stage", time.Now()) }

func repeated(m mishap, times int) (mishaps []mishap) {
	for range times {
		mishaps = append(mishaps, m)
	}
	return mishaps
}

func TestAChangeThatWasNotStoredIsNotMade(t *testing.T) {
	withLease(t, "refused", func(t *testing.T, held context.Context, j *Journal, objects *troubledStore) {
		objects.expect(repeated(failing(errors.New("slow down")), 8)...)
		if err := j.Save(held, finishStage); err == nil || j.State().Phases.Done("stage") {
			t.Errorf("after %v, stage is done: %v", err, j.State().Phases.Done("stage"))
		}
		j.Edit(func(state *checkpoint.State) { state.Audit.Pods = 7 })
		time.Sleep(LeaseLife + time.Millisecond)
		stored, _ := objects.Get(held, "")
		if text := string(stored.Data); strings.Contains(text, "finishedAt") || !strings.Contains(text, `"pods":7`) {
			t.Errorf("a renewal stored %s", text)
		}
		if err := j.Save(held, finishStage); err != nil || !j.State().Phases.Done("stage") {
			t.Errorf("the next save did not finish stage: %v", err)
		}
	})
}

func TestAStalledRequestIsTriedAgainWithinTheLease(t *testing.T) {
	for name, mishaps := range map[string][]mishap{
		"a write":                   {stalled},
		"a write and its read-back": {stalled, stalled},
		"a reply":                   {replyStalled},
		"a reply and its read-back": {replyStalled, stalled},
	} {
		for _, saves := range []bool{true, false} {
			withLease(t, fmt.Sprintf("%s, saving %v", name, saves), func(t *testing.T, held context.Context, j *Journal, objects *troubledStore) {
				objects.expect(mishaps...)
				time.Sleep(RenewEvery - time.Second)
				if saves && (j.Save(held, finishStage) != nil || !j.State().Phases.Done("stage")) {
					t.Error("the change was not saved")
				}
				time.Sleep(2 * LeaseLife)
				if err := errors.Join(context.Cause(held), j.Check()); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestALostLeaseNamesItsCause(t *testing.T) {
	frozen := func(ctx context.Context, _ func() error) error {
		time.Sleep(time.Minute)
		return ctx.Err()
	}
	for want, mishaps := range map[string][]mishap{
		"the state store did not complete": repeated(stalled, 100),
		"no route to host":                 repeated(failing(errors.New("no route to host")), 100),
		"this process was frozen":          {frozen},
		"denied":                           {failing(fault.Failed.Errorf("denied"))}, // a second try would succeed
	} {
		withLease(t, want, func(t *testing.T, held context.Context, _ *Journal, objects *troubledStore) {
			objects.expect(mishaps...)
			time.Sleep(2 * time.Minute)
			if err := context.Cause(held); fault.KindOf(err) != fault.Failed || !strings.Contains(err.Error(), want) {
				t.Errorf("the run ended with %v", err)
			}
		})
	}
}
