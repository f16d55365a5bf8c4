package witness

import (
	"context"
	"sync"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/notify"
	"rotator/internal/report"
	"rotator/internal/text"
)

const (
	endLimit = 20 * time.Second
	// After a signal the writes must fit the 2 s that Ctrl-C is promised to take,
	// and the last notice the time until a CI system kills what it has cancelled.
	hurriedWrites  = 400 * time.Millisecond
	hurriedNotices = 3 * time.Second
	longestCause   = 2000
)

// Ending is how a run ended.
type Ending struct {
	Err      error
	ExitCode int
	// Status is the run's closing report, if it got as far as one.
	Status report.Status
}

// End stores and tells what is left. It hurries once signalled has ended.
func (w *Witness) End(signalled context.Context, ending Ending) {
	w.stopChores()
	w.chores.Wait()
	leased := w.leased.Load()
	if leased != nil || ending.Err != nil {
		w.tell(lastNotice(ending, leased != nil && leased.state().Finished()))
	}

	writing, cancelWrites := allowing(signalled, hurriedWrites)
	defer cancelWrites()
	telling, cancelNotices := allowing(signalled, hurriedNotices)
	defer cancelNotices()
	var ends sync.WaitGroup
	ends.Go(func() { w.notifier.Close(telling) })
	switch hurried := signalled.Err() != nil; {
	case leased != nil:
		ends.Go(func() { w.check(evictionsNotStored, leased.evictions.Flush(writing)) })
		w.check(summaryNotStored, w.publisher.conclude(writing, hurried))
	case w.turnedAway != nil && !hurried:
		w.check("this refusal is not on record", w.cluster.Records.NoteRefusal(writing, w.turnedAway, w.refusedRun(ending)))
		w.check(summaryNotStored, w.publisher.conclude(writing, hurried))
	}
	ends.Wait()
}

// allowing ends after endLimit, or this long after a signal.
func allowing(signalled context.Context, grace time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(signalled), endLimit)
	stop := context.AfterFunc(signalled, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

func lastNotice(ending Ending, finished bool) notify.Notice {
	notice := notify.Notice{Event: notify.Stopped, Outcome: fault.KindOf(ending.Err), ExitCode: &ending.ExitCode}
	notice.Planned = report.StoppedBy(notice.Outcome) == report.IsPaused
	if ending.Status.Condition.Unfinished() {
		notice.RotationID, notice.Phase = ending.Status.RotationID, ending.Status.NextPhase
	}
	if ending.Err != nil {
		notice.Cause, notice.Hint = text.Cut(ending.Err.Error(), longestCause), fault.HintOf(ending.Err)
	} else if finished {
		notice.Event = notify.Finished
	}
	return notice
}

func (w *Witness) refusedRun(ending Ending) checkpoint.Run {
	run := checkpoint.Run{Who: w.run.Who, Version: w.run.Version, StartedAt: w.startedAt, Overrides: w.run.Overrides, Reason: w.run.Reason, Caller: w.caller}
	run.End(time.Now(), ending.ExitCode, ending.Err)
	return run
}
