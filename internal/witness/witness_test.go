package witness

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/history"
	"rotator/internal/journal"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/notify"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/store/storetest"
	"rotator/internal/summary"
)

// scene is a run that has the lease, with a real journal.
type scene struct {
	*Witness
	bucket   *storetest.Memory
	records  history.Records
	progress progress.Reporter
	release  func(exitCode int, cause error)

	mu       sync.Mutex
	heard    []string
	warnings []string
}

func (s *scene) note(list *[]string, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, line)
}

func begin(t *testing.T, aroundPut func(context.Context, string, func() error) error) *scene {
	s := &scene{bucket: &storetest.Memory{AroundPut: aroundPut}}
	s.records = history.Records{Store: s.bucket, Cluster: &kops.Cluster{Name: "lab.k8s.local", Spec: kops.Spec{ConfigBase: "s3://state/lab"}}}
	stored, err := os.ReadFile("../checkpoint/testdata/checkpoint-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	s.bucket.Set("s3://state/lab/backups/rotator/checkpoint.json", stored)
	s.Witness = New(Run{Reason: "CHG-1"}, []notify.Receiver{{Deliver: func(_ context.Context, notice notify.Notice) error {
		s.note(&s.heard, string(notice.Event)+" "+notice.WaitingFor+notice.Cause)
		return nil
	}}}, func(warning string) { s.note(&s.warnings, warning) })
	display := progress.New(io.Discard, progress.Plain, "")
	t.Cleanup(display.Close)
	s.progress = s.Follow(t.Context(), Cluster{
		Records: s.records, SummaryURLs: []string{summary.File},
		Caller: func(context.Context) (string, error) { return "arn:ops", nil },
		Lifetimes: func(context.Context) ([]report.Lifetime, error) {
			return []report.Lifetime{{ExpiresAt: time.Now()}}, nil
		},
	}, display)

	record, err := journal.Open(t.Context(), s.bucket, s.records.Cluster)
	if err != nil {
		t.Fatal(err)
	}
	record.Edit(func(state *checkpoint.State) { state.BeginRun(checkpoint.Run{StartedAt: time.Now()}) })
	record.StampWith(s.Stamp)
	_, stopRenewing, err := record.Acquire(t.Context(), "a test")
	if err != nil {
		t.Fatal(err)
	}
	s.Began(record.State)
	s.release = func(exitCode int, cause error) {
		stopRenewing()
		if err := record.Save(t.Context(), func(state *checkpoint.State) { state.EndRun(time.Now(), exitCode, cause) }); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s *scene) wantSummary(t *testing.T, condition report.Condition, renewedEvery int) {
	t.Helper()
	object, _ := s.bucket.Get(t.Context(), summary.File)
	if got, err := summary.Parse(object.Data); err != nil || got.Rotation.Condition != condition || got.RenewedEvery != renewedEvery || time.Since(got.At) > publishEvery {
		t.Errorf("the summary is %s: %v", object.Data, err)
	}
}

// budgeted refuses to evict the pod named guarded.
type budgeted struct{ kube.Cluster }

func (budgeted) DeletePod(context.Context, kube.Pod) error { return nil }

func (budgeted) Evict(_ context.Context, pod kube.Pod) error {
	if pod.Name == "guarded" {
		return kube.ErrBudget
	}
	return nil
}

func pod(name string) kube.Pod { return kube.Pod{Ref: kube.Ref{Namespace: "shop", Name: name}} }

func TestARunThatOnlyWaitsIsStillSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := begin(t, nil)
		cluster := s.Kube(budgeted{})
		if err := errors.Join(cluster.Evict(t.Context(), pod("a")), cluster.Evict(t.Context(), pod("guarded")), cluster.DeletePod(t.Context(), pod("b"))); !errors.Is(err, kube.ErrBudget) {
			t.Errorf("the refusal became %v", err)
		}
		progress.Rest(s.progress, "the window", time.Now().Add(2*time.Hour))
		time.Sleep(time.Hour)

		status, err := s.records.Latest(t.Context())
		err = errors.Join(err, s.records.AddEvictions(t.Context(), &status))
		run := status.Runs[len(status.Runs)-1]
		if err != nil || status.Condition != report.IsWaiting || status.Activity.WaitingFor != "the window" || run.Caller != "arn:ops" || run.Reason != "CHG-1" || run.Evicted != 2 {
			t.Errorf("it is %s, and its run %+v: %v", status.Condition, run, err)
		}
		if e := status.Evictions; len(e) != 2 || e[0].Pod != "shop/a" || e[0].Deleted || !e[1].Deleted || e[1].Phase != status.NextPhase {
			t.Errorf("the evictions are %+v", e)
		}
		s.wantSummary(t, report.IsWaiting, 60)

		paused := fault.Paused.Errorf("--timeout")
		s.release(5, paused)
		s.End(t.Context(), Ending{Err: paused, ExitCode: 5})
		s.wantSummary(t, report.IsPaused, 0)
		if want := []string{"started ", "waiting the window", "stopped --timeout"}; !slices.Equal(s.heard, want) || len(s.warnings) > 0 {
			t.Errorf("it told %q, and warned of %q", s.heard, s.warnings)
		}
	})
}

func TestAStoreThatHangsCostsWarningsAndDelaysNoCtrlC(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := begin(t, func(ctx context.Context, url string, deliver func() error) error {
			if strings.HasSuffix(url, "checkpoint.json") {
				return deliver()
			}
			<-ctx.Done()
			return ctx.Err()
		})
		_ = s.Kube(budgeted{}).Evict(t.Context(), pod("a"))
		time.Sleep(time.Hour)
		signalled, signal := context.WithCancel(t.Context())
		signal()
		began, interrupted := time.Now(), fault.Interrupted.Errorf("a signal")
		s.release(130, interrupted)
		s.End(signalled, Ending{Err: interrupted, ExitCode: 130})
		if took := time.Since(began); took != hurriedWrites || len(s.warnings) != 4 || s.heard[len(s.heard)-1] != "stopped a signal" {
			t.Errorf("it took %v, told %q, and warned of %q", took, s.heard, s.warnings)
		}
	})
}
