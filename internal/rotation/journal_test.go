package rotation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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

func withLease(t *testing.T, name string, test func(*testing.T, context.Context, *journal, *troubledStore)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			objects := &troubledStore{}
			r := &Run{edges: Edges{Store: objects, Cluster: &kops.Cluster{}}, state: &checkpoint{Phases: []phaseRecord{{Name: "stage"}}}}
			held, stop, err := r.acquire(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer stop()
			test(t, held, r.journal, objects)
		})
	})
}

func finishStage(state *checkpoint) { state.phase("stage").FinishedAt = time.Now() }

func repeated(m mishap, times int) (mishaps []mishap) {
	for range times {
		mishaps = append(mishaps, m)
	}
	return mishaps
}

func TestAChangeThatWasNotStoredIsNotMade(t *testing.T) {
	withLease(t, "refused", func(t *testing.T, held context.Context, j *journal, objects *troubledStore) {
		objects.expect(repeated(failing(errors.New("slow down")), 8)...)
		if err := j.save(held, finishStage); err == nil || j.state.done("stage") {
			t.Errorf("after %v, stage is done: %v", err, j.state.done("stage"))
		}
		j.edit(func(state *checkpoint) { state.Audit.Pods = 7 })
		time.Sleep(leaseLife + time.Millisecond)
		stored, _ := objects.Get(held, "")
		if text := string(stored.Data); strings.Contains(text, "finishedAt") || !strings.Contains(text, `"pods":7`) {
			t.Errorf("a renewal stored %s", text)
		}
		if err := j.save(held, finishStage); err != nil || !j.state.done("stage") {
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
			withLease(t, fmt.Sprintf("%s, saving %v", name, saves), func(t *testing.T, held context.Context, j *journal, objects *troubledStore) {
				objects.expect(mishaps...)
				time.Sleep(renewEvery - time.Second)
				if saves && (j.save(held, finishStage) != nil || !j.state.done("stage")) {
					t.Error("the change was not saved")
				}
				time.Sleep(2 * leaseLife)
				if err := errors.Join(context.Cause(held), j.check()); err != nil {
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
		withLease(t, want, func(t *testing.T, held context.Context, _ *journal, objects *troubledStore) {
			objects.expect(mishaps...)
			time.Sleep(2 * time.Minute)
			if err := context.Cause(held); fault.KindOf(err) != fault.Failed || !strings.Contains(err.Error(), want) {
				t.Errorf("the run ended with %v", err)
			}
		})
	}
}
