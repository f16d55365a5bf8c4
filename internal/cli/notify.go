package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"rotator/internal/cli/exitcode"
	"rotator/internal/fault"
	"rotator/internal/history"
	"rotator/internal/inspect"
	"rotator/internal/notify"
	"rotator/internal/observe"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/webhook"
	"rotator/internal/witness"
	"rotator/internal/words"
)

const (
	notifyVariable = "ROTATOR_NOTIFY_URL"
	longestReason  = 500
)

// notifyFlags say who hears of a run, and what its record says of it.
type notifyFlags struct {
	reason   string
	webhooks webhooks
	format   notify.Format
	viaHook  bool
}

func (f *notifyFlags) attach(command *cobra.Command) {
	f.format = notify.Slack
	inSection(command, "Telling others", func() {
		flags := command.Flags()
		flags.Var(parsed(&f.reason, "text", parseReason), "reason", "why this is done, for the record and the notices")
		flags.Var(&f.webhooks, "notify", "post here when the run starts, waits, stops or finishes; may be repeated (default $"+notifyVariable+", which keeps it out of ps)")
		choiceFlag(command, &f.format, "notify-format", "", "format", []notify.Format{notify.Slack, notify.JSON}, "what to post: slack, for its incoming webhooks, or json")
		flags.BoolVar(&f.viaHook, "notify-hook", false, "run --hook for those four events too")
	})
}

func parseReason(typed string) (string, error) {
	reason := strings.Join(strings.Fields(typed), " ")
	if utf8.RuneCountInString(reason) > longestReason {
		return "", fault.Usage.Errorf("it is longer than %d characters", longestReason).WithHint("name a ticket that holds the rest")
	}
	return reason, nil
}

// webhooks is a flag that never shows what it was given.
type webhooks []*webhook.Hook

func (*webhooks) Repeats()     {}
func (*webhooks) Type() string { return "url" }

func (w *webhooks) String() string {
	if len(*w) == 0 {
		return ""
	}
	return words.Count(len(*w), "URL")
}

// Set gives its error a hint, which keeps the value out of the message.
func (w *webhooks) Set(typed string) error {
	hook, err := webhook.New(typed, "")
	if err != nil {
		return fault.Usage.Errorf("%w", err).WithHint("give one webhook's whole address; it is a secret, and so is not shown here")
	}
	*w = append(*w, hook)
	return nil
}

// witnessed is a run's witness, and what that needs of the command.
type witnessed struct {
	*witness.Witness
	session atomic.Pointer[session] // its display is the one that is open
}

// witness checks the flags, and returns nil for a dry run, of which nobody hears.
func (f *runFlags) witness(command *cobra.Command) (*witnessed, error) {
	hooks := f.notices.webhooks
	if address := strings.TrimSpace(os.Getenv(notifyVariable)); len(hooks) == 0 && address != "" {
		if err := hooks.Set(address); err != nil {
			return nil, fmt.Errorf("%s: %w", notifyVariable, err)
		}
	}
	if f.notices.viaHook && f.hook == "" {
		return nil, fault.Usage.Errorf("--notify-hook does nothing without --hook").WithHint("name the command to run")
	}
	if !f.yes {
		return nil, nil
	}

	w := &witnessed{}
	var receivers []notify.Receiver
	for i, hook := range hooks {
		name := "--notify"
		if len(hooks) > 1 {
			name += " number " + strconv.Itoa(i+1)
		}
		receivers = append(receivers, notify.Receiver{Name: name, Deliver: notify.Posting(hook, f.notices.format)})
	}
	if f.notices.viaHook {
		receivers = append(receivers, notify.Receiver{Name: "--hook", Deliver: func(ctx context.Context, notice notify.Notice) error {
			return w.session.Load().runScript(ctx, "hook", f.hook, noticeEnv(notice))
		}})
	}
	target := f.named()
	w.session.Store(&session{target: target})
	w.Witness = witness.New(witness.Run{
		Cluster: target.Name, RotationID: f.options.ID, Rollback: f.options.Rollback,
		Who: f.options.Who, Reason: f.notices.reason, Version: f.options.Version, Overrides: f.options.Overrides.Flags(),
	}, receivers, func(message string) { w.session.Load().display.Warn(message) })
	return w, nil
}

func noticeEnv(notice notify.Notice) []string {
	return []string{
		"ROTATOR_EVENT=" + string(notice.Event),
		"ROTATOR_ROTATION_ID=" + notice.RotationID,
		"ROTATOR_PHASE=" + notice.Phase,
		"ROTATOR_ROLLBACK=" + strconv.FormatBool(notice.Rollback),
		"ROTATOR_TOKEN_SECRETS=",
		"ROTATOR_OUTCOME=" + string(notice.Outcome),
		"ROTATOR_MESSAGE=" + notice.Text(),
	}
}

// follow returns a session in which the witness sees all that the run does.
func (w *witnessed) follow(ctx context.Context, s session) session {
	if w == nil {
		return s
	}
	w.session.Store(new(s))
	cluster, machines := s.edges.Cluster, &observe.Listing{Cloud: s.edges.Cloud}
	s.edges.Progress = w.Follow(ctx, witness.Cluster{
		Records: s.records(), SummaryURLs: s.summaryURLs(), Caller: s.edges.Caller,
		Lifetimes: func(ctx context.Context) ([]report.Lifetime, error) { return inspect.Lifetimes(ctx, cluster, machines) },
	}, s.edges.Progress)
	s.edges.Kube, s.edges.Witness, s.edges.Listing = w.Kube(s.edges.Kube), w.Witness, machines
	return s
}

// end comes after the run's display has closed, and so opens another for its warnings.
func (w *witnessed) end(signalled context.Context, command *cobra.Command, result report.Document, err error) {
	if w == nil {
		return
	}
	s := *w.session.Load()
	s.display = progress.New(command.ErrOrStderr(), logFormatOf(command), "completing the record")
	defer s.display.Close()
	w.session.Store(&s)
	status, _ := result.(report.Status) // empty if the run did not get that far
	w.End(signalled, witness.Ending{Err: err, ExitCode: exitcode.Of(err), Status: status})
}

func (s session) records() history.Records {
	return history.Records{Store: s.edges.Store, Cluster: s.edges.Cluster}
}
