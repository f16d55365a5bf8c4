package notify

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/fault"
	"rotator/internal/progress"
	"rotator/internal/webhook"
)

func TestEachNoticeSaysWhatHappened(t *testing.T) {
	opens := time.Date(2027, 3, 1, 1, 0, 0, 0, time.FixedZone("CET", 3600))
	for want, notice := range map[string]Notice{
		"has started":                       {Event: Started},
		"goes on at promote":                {Event: Started, Resumed: true},
		"waits at promote for i-1 to join":  {Event: Waiting, WaitingFor: "i-1 to join"},
		"has paused at promote, as planned": {Event: Stopped, Outcome: fault.Paused, Planned: true},
		"WAS REFUSED at promote":            {Event: Stopped, Outcome: fault.Refused},
		"HAS FAILED at promote":             {Event: Stopped, Outcome: fault.Failed},
		"WAS INTERRUPTED at promote":        {Event: Stopped, Outcome: fault.Terminated},
		"has finished":                      {Event: Finished},
		"waits at promote for the window, until 2027-03-01 00:00 UTC": {Event: Waiting, WaitingFor: "the window", Until: opens},
	} {
		notice.Cluster, notice.RotationID, notice.Phase = "prod", "spring", "promote"
		if got := notice.Text(); got != "prod: the rotation spring "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "<!channel> <https://example.com|a> &amp; *b*\x1b[2J\nprod: the rotation has finished"
	notice := Notice{Event: Waiting, Cluster: "prod", WaitingFor: name, Cause: name, Hint: name, Reason: name, Who: name}
	var slack struct {
		Text   string
		Mrkdwn *bool
	}
	body, _ := Slack.encode(notice)
	if err := json.Unmarshal(body, &slack); err != nil || slack.Mrkdwn == nil || *slack.Mrkdwn {
		t.Fatalf("markup is not switched off in %s: %v", body, err)
	}
	if strings.ContainsAny(slack.Text, "<>\x1b") || strings.Contains(slack.Text, "\nprod:") || strings.Count(slack.Text, "&lt;!channel&gt;") != 5 || !strings.Contains(slack.Text, "&amp;amp;") {
		t.Errorf("Slack would get:\n%s", slack.Text)
	}
	var plain Notice
	if body, _ = JSON.encode(notice); json.Unmarshal(body, &plain) != nil || plain != notice {
		t.Errorf("JSON changes it: %s", body)
	}
}

// answers is a webhook that gives these answers, and then success.
type answers struct {
	script []error
	tries  int
}

func (a *answers) Post(context.Context, string, []byte) error {
	if a.tries++; a.tries <= len(a.script) {
		return a.script[a.tries-1]
	}
	return nil
}

func TestOnlyWhatMayPassIsTriedAgain(t *testing.T) {
	lost := errors.New("connection reset")
	for _, c := range []struct {
		script []error
		tries  int
		fails  bool
	}{
		{nil, 1, false},
		{[]error{webhook.Refusal(429), webhook.Refusal(503)}, 3, false},
		{[]error{lost, lost, lost}, 3, true},
		{[]error{webhook.Refusal(404)}, 1, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			hook := &answers{script: c.script}
			if err := Posting(hook, Slack)(t.Context(), Notice{}); hook.tries != c.tries || (err != nil) != c.fails {
				t.Errorf("%v: %d tries, and %v", c.script, hook.tries, err)
			}
		})
	}
}

func TestAReceiverThatHangsDelaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []Event
		var warnings sync.Map
		notifier := Start([]Receiver{
			{"the deaf one", func(ctx context.Context, _ Notice) error { <-ctx.Done(); return ctx.Err() }},
			{"the other", func(_ context.Context, notice Notice) error { heard = append(heard, notice.Event); return nil }},
		}, func(message string) { warnings.Store(message, true) })
		began := time.Now()
		sent := slices.Concat([]Event{Started}, slices.Repeat([]Event{Waiting}, 3*backlog), []Event{Finished})
		for _, event := range sent {
			notifier.Send(Notice{Event: event})
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		notifier.Close(ctx)
		if !slices.Equal(heard, sent) || time.Since(began) != time.Second {
			t.Errorf("after %v the other has heard %v", time.Since(began), heard)
		}
		if _, warned := warnings.Load(`the deaf one was not told "finished": ` + errNoTime.Error()); !warned {
			t.Error("the last notice was lost in silence")
		}
	})
}

func TestEachWaitIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		display := progress.New(io.Discard, progress.Plain, "")
		defer display.Close()
		run, waits := progress.Track(display), Waits{}
		expect := func(what string, after time.Duration, want bool) {
			t.Helper()
			time.Sleep(after)
			if got := waits.News(run.Activity()); got != want || waits.News(run.Activity()) {
				t.Errorf("%s: told %v, or told twice", what, got)
			}
		}
		expect("a long step that waits for nothing", longWait, false)
		run.Step("roll the nodes")
		run.Waiting("i-1 to join")
		expect("a boot", 4*time.Minute, false)
		expect("a boot that takes long", longWait, true)
		run.Waiting("i-1 to be ready")
		expect("the same in other words", longWait, false)
		run.Info("terminated i-0")
		expect("the next long wait", longWait, true)
		opens := time.Now().Add(time.Hour)
		progress.Rest(run, "the window, in 1h", opens)
		expect("a window", 0, true)
		progress.Rest(run, "the window, in 59m", opens.Add(time.Second))
		expect("the same window", longWait, false)
		progress.Rest(run, "the soak", opens.Add(time.Hour))
		expect("another rest", 0, true)
		run.Waiting("i-2 to join")
		expect("a boot after a rest", time.Minute, false)
	})
}
