package survey

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	kubewait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"rotator/internal/fault"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
	"rotator/internal/report"
	"rotator/internal/wait"
)

// A rollout changes a workload's status often, and each change is a conflict.
var onConflict = kubewait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Factor: 1.2, Jitter: 1}

// Pace bounds a restart.
type Pace struct {
	MaxRollouts int
	Timeout     time.Duration // for each workload
	Say         func(message string)
}

// PlanRestart marks the workloads that are not known to be current.
func (s *Survey) PlanRestart() (planned int, err error) {
	for i := range s.workloads {
		if consumer := &s.Consumers[i]; consumer.State == report.Stale || consumer.State == report.Unknown {
			consumer.Restart = report.RestartPlanned
			planned++
		}
	}
	if !s.exists && len(s.Consumers) == 0 {
		// In a pipeline, a misspelled name must not pass for a delivery.
		return 0, fault.Refused.Errorf("%s is neither found nor used in the namespace %s", s.Subject, s.Namespace).
			WithHint("check the name and --namespace")
	}
	return planned, nil
}

// Restart carries the plan out, and waits for earlier restarts too. After a
// failure it starts no more, since a bad value would break the others as well.
func (s *Survey) Restart(ctx context.Context, pace Pace) error {
	var group errgroup.Group
	group.SetLimit(pace.MaxRollouts)
	var mutex sync.Mutex
	var failures error
	for i, id := range s.workloads {
		consumer := &s.Consumers[i]
		if consumer.Restart != report.RestartPlanned && consumer.State != report.Rolling {
			continue
		}
		group.Go(func() error {
			mutex.Lock()
			calledOff := failures != nil
			mutex.Unlock()
			if calledOff {
				return nil
			}
			err := s.restartOne(ctx, id, consumer, pace)
			mutex.Lock()
			defer mutex.Unlock()
			failures = errors.Join(failures, err)
			return nil
		})
	}
	return errors.Join(group.Wait(), failures)
}

func (s *Survey) restartOne(ctx context.Context, id workload.ID, consumer *report.Consumer, pace Pace) (err error) {
	planned := consumer.Restart == report.RestartPlanned
	if planned {
		pace.Say("restarting " + id.String())
		err = retry.RetryOnConflict(onConflict, func() error { return s.deliver(ctx, id) })
	}
	if err == nil {
		consumer.State = report.Rolling
		err = s.await(ctx, id, pace.Timeout)
	}
	if err != nil {
		consumer.Restart, consumer.Detail = report.RestartFailed, err.Error()
		return fmt.Errorf("%s: %w", id, err)
	}
	pace.Say(id.String() + " is current")
	consumer.State, consumer.Detail = report.Current, ""
	if planned {
		consumer.Restart = report.RestartDone
	}
	return nil
}

func (s *Survey) reassess(ctx context.Context, id workload.ID) (*reload.Plan, *digest.Live, error) {
	w, err := workload.Get(ctx, s.API, id)
	if err != nil {
		return nil, nil, err
	}
	objects := digest.NewLive(ctx, s.API, s.Namespace)
	var key digest.Key
	if !s.usesPublicKey(w) {
		if key, err = digest.EnsureKey(ctx, s.API, s.Namespace, objects); err != nil {
			return nil, nil, err
		}
	}
	plan := s.assess(w, objects, key)
	return plan, objects, objects.Err()
}

func (s *Survey) deliver(ctx context.Context, id workload.ID) error {
	plan, objects, err := s.reassess(ctx, id)
	if err != nil {
		return err
	}
	if state, _ := s.judge(plan, nil); state != report.Stale && state != report.Unknown {
		return nil // a controller, or another run, came first
	}
	if len(plan.Missing) > 0 {
		return fault.Refused.Errorf("new pods could not start without %s", strings.Join(plan.Missing, ", ")).
			WithHint("restore that, then run the same command again")
	}
	step := plan.Deliver(s.concerned(plan.Inputs))
	if err := objects.Err(); err != nil {
		return err
	}
	_, err = plan.Commit(ctx, s.API, step)
	return err
}

// await follows the recorded delivery to its end, evicting if it says so, and then takes it off the record.
func (s *Survey) await(ctx context.Context, id workload.ID, timeout time.Duration) error {
	loop := wait.Loop{Every: 500 * time.Millisecond, Patience: timeout}
	return loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		w, err := workload.Get(ctx, s.API, id)
		if err != nil {
			return wait.State{}, err
		}
		stored := record.Decode(w.Record())
		progress := w.Progress()
		switch {
		case stored.Delivery == nil:
			return wait.State{}, nil
		case stored.Delivery.Evicts:
			if err := s.Evictor.Replace(ctx, w, stored.Delivery.EvictsUntil, timeout); err != nil {
				return wait.State{}, err
			}
		case stored.Delivery.StampLostFrom(w.Template.Annotations):
			return wait.State{}, fault.Failed.Errorf("something took the restart back").
				WithHint("if a tool manages the pod template, annotate the workload with rotator/on-change: evict")
		case progress.Stuck != "":
			return wait.State{}, fault.Failed.Errorf("the rollout has stalled: %s", progress.Stuck).
				WithHint("mend that or undo the rollout, then run the same command again")
		case !progress.Done:
			return wait.State{For: "its rollout", Hint: "look at its new pods"}, nil
		}
		stored.Delivery = nil
		stored.Serial++
		return wait.State{}, w.Write(ctx, s.API, w.Template, stored)
	})
}
