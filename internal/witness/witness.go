// Package witness follows a run for those who are not watching it: it fills in the record, keeps the fleet's
// summary fresh, and sends notices. Nothing that goes wrong here stops a run; it costs a warning.
package witness

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/history"
	"rotator/internal/journal"
	"rotator/internal/kube"
	"rotator/internal/notify"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/wait"
)

const (
	callerLimit = 5 * time.Second
	// choreLimit bounds one round of writes.
	choreLimit = 30 * time.Second
)

// Run is what is known of a run before it reads anything.
type Run struct {
	Cluster, RotationID string
	Rollback            bool
	Who, Reason         string
	Version             string
	Overrides           []string
}

// Cluster is what a witness uses of one. Its store has no fence, since the end of a run is written after the lease has gone.
type Cluster struct {
	Records     history.Records
	SummaryURLs []string
	Lifetimes   func(context.Context) ([]report.Lifetime, error)
	Caller      func(context.Context) (string, error)
}

// Witness follows one run, from New to End.
type Witness struct {
	run       Run
	startedAt time.Time
	warn      func(message string)
	warned    sync.Map

	// The chores outlast Ctrl-C, because a running update does.
	lasting    context.Context
	stopChores context.CancelFunc
	chores     sync.WaitGroup

	telling  sync.Mutex
	notifier *notify.Notifier

	// Follow sets these.
	cluster   Cluster
	caller    string
	tracker   *progress.Tracker
	publisher *publisher

	leased     atomic.Pointer[leasedRun]
	turnedAway *checkpoint.State
}

type leasedRun struct {
	state     func() *checkpoint.State
	evictions *history.EvictionLog
}

// New returns a witness, on which the caller must call End.
func New(run Run, receivers []notify.Receiver, warn func(message string)) *Witness {
	w := &Witness{run: run, startedAt: time.Now().UTC(), warn: warn, notifier: notify.Start(receivers, warn)}
	w.lasting, w.stopChores = context.WithCancel(context.Background())
	return w
}

// Follow returns the reporter that the run must use.
func (w *Witness) Follow(ctx context.Context, cluster Cluster, reporter progress.Reporter) progress.Reporter {
	w.cluster, w.run.Cluster, w.tracker = cluster, cluster.Records.Cluster.Name, progress.Track(reporter)
	w.publisher = &publisher{Cluster: cluster}
	asking, cancel := context.WithTimeout(ctx, callerLimit)
	defer cancel()
	var err error
	if w.caller, err = cluster.Caller(asking); ctx.Err() == nil {
		w.check("the record will not name the AWS caller", err)
	}
	var waits notify.Waits
	w.every(time.Second, func(context.Context) {
		if now := w.tracker.Activity(); waits.News(now) {
			w.tell(notify.Notice{Event: notify.Waiting, WaitingFor: now.WaitingFor, Until: now.Until.UTC(), Planned: now.OnPurpose})
		}
	})
	return w.tracker
}

// Began implements rotation.Witness.
func (w *Witness) Began(state func() *checkpoint.State) {
	runs := state().Audit.Runs
	leased := &leasedRun{state, w.cluster.Records.LogEvictions(runs[len(runs)-1].StartedAt)}
	w.leased.Store(leased)
	w.tell(notify.Notice{Event: notify.Started, Resumed: state().Phases.Started(state().Phases[0].Name)})
	w.every(journal.RenewEvery, func(ctx context.Context) { w.checkChore(evictionsNotStored, leased.evictions.Flush(ctx)) })
	w.every(publishEvery, func(ctx context.Context) { w.checkChore(summaryNotStored, w.publisher.renew(ctx)) })
}

// TurnedAway implements rotation.Witness.
func (w *Witness) TurnedAway(rotation *checkpoint.State) { w.turnedAway = rotation }

// Stamp implements rotation.Witness.
func (w *Witness) Stamp(run *checkpoint.Run) {
	run.Reason, run.Caller = w.run.Reason, w.caller
	run.Note(checkpoint.Activity(w.tracker.Activity()))
	if leased := w.leased.Load(); leased != nil {
		run.Evicted = leased.evictions.Count()
	}
}

// Kube returns a cluster on which no pod is taken away unrecorded, whichever step does it.
func (w *Witness) Kube(cluster kube.Cluster) kube.Cluster { return recording{cluster, w} }

type recording struct {
	kube.Cluster
	witness *Witness
}

func (c recording) Evict(ctx context.Context, pod kube.Pod) error {
	return c.record(pod, false, c.Cluster.Evict(ctx, pod))
}

func (c recording) DeletePod(ctx context.Context, pod kube.Pod) error {
	return c.record(pod, true, c.Cluster.DeletePod(ctx, pod))
}

func (c recording) record(pod kube.Pod, deleted bool, err error) error {
	if leased := c.witness.leased.Load(); err == nil && leased != nil {
		leased.evictions.Add(history.Eviction{
			Pod: pod.String(), Workload: workloadOf(pod), Node: pod.Node, Phase: string(leased.state().Phases.Next()),
			At: time.Now().UTC().Truncate(time.Millisecond), Deleted: deleted,
		})
	}
	return err
}

func workloadOf(pod kube.Pod) string {
	if pod.Workload == (kube.Workload{}) {
		return ""
	}
	return pod.Workload.String()
}

// every does a chore now, and again until the end.
func (w *Witness) every(pause time.Duration, chore func(context.Context)) {
	w.chores.Go(func() {
		for again := true; again; again = wait.Sleep(w.lasting, pause) == nil {
			ctx, cancel := context.WithTimeout(w.lasting, choreLimit)
			chore(ctx)
			cancel()
		}
	})
}

const (
	evictionsNotStored = "some evictions are not on record"
	summaryNotStored   = "the summary for `rotator fleet` was not renewed"
)

func (w *Witness) check(consequence string, err error) {
	if err != nil {
		w.warn(fmt.Sprintf("%s: %v", consequence, err))
	}
}

// checkChore warns once, since the chore is tried again and again.
func (w *Witness) checkChore(consequence string, err error) {
	if err == nil || w.lasting.Err() != nil {
		return
	}
	if _, again := w.warned.LoadOrStore(consequence, true); !again {
		w.check(consequence+" yet", err)
	}
}

// tell completes a notice, and sends it.
func (w *Witness) tell(notice notify.Notice) {
	w.telling.Lock()
	defer w.telling.Unlock()
	notice.Cluster, notice.Who, notice.Reason = w.run.Cluster, w.run.Who, w.run.Reason
	notice.RotationID, notice.Rollback = cmp.Or(notice.RotationID, w.run.RotationID), w.run.Rollback
	if leased := w.leased.Load(); leased != nil {
		notice.RotationID, notice.Phase = leased.state().ID, string(leased.state().Phases.Next())
	}
	w.notifier.Send(notice)
}
