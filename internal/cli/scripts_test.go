package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"rotator/internal/connect"
	"rotator/internal/fault"
	"rotator/internal/hook"
	"rotator/internal/progress"
	"rotator/internal/rotation"
)

// logOf returns what a session printed during work.
func logOf(work func(session)) string {
	var log strings.Builder
	s := session{target: connect.Target{Name: "a.example.com", StateStore: "s3://b"}, display: progress.New(&log, progress.Plain, "")}
	work(s)
	s.display.Close()
	return log.String()
}

func TestTheHookHearsOfEverySecret(t *testing.T) {
	t.Chdir(t.TempDir())
	event := rotation.Event{Kind: hook.TokensReissued, RotationID: "x; exit 9", Phase: "reissue"}
	for i := range 5000 {
		event.TokenSecrets = append(event.TokenSecrets, fmt.Sprintf("a-long-namespace/a-long-name-of-a-token-secret-%d", i))
	}
	log := logOf(func(s session) {
		hook := s.hookWith(`echo "$ROTATOR_EVENT $ROTATOR_ROTATION_ID $ROTATOR_PHASE $ROTATOR_ROLLBACK $KOPS_CLUSTER_NAME"; echo $ROTATOR_TOKEN_SECRETS >> heard`)
		if err := hook(t.Context(), event); err != nil {
			t.Error(err)
		}
	})
	heard, _ := os.ReadFile("heard")
	if strings.Join(strings.Fields(string(heard)), " ") != strings.Join(event.TokenSecrets, " ") {
		t.Errorf("it heard of %d Secrets", len(strings.Fields(string(heard))))
	}
	if !strings.Contains(log, "hook: tokens-reissued x; exit 9 reissue false a.example.com") {
		t.Error(log)
	}
}

func TestAFailedHookIsShownWithoutItsKeys(t *testing.T) {
	key, _, private := newPEMs(t)
	token, err := key.SignToken([]byte(`{"sub":"a"}`))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("SECRETS", private+"token="+token)
	log := logOf(func(s session) {
		err = s.hookWith(`echo "$SECRETS"; printf '\033[31mdenied' >&2; exit 7`)(t.Context(), rotation.Event{Kind: hook.PhaseFinished, Phase: "stage"})
	})
	if fault.KindOf(err) != fault.Failed || !strings.Contains(err.Error(), "phase-finished: exit status 7") {
		t.Errorf("the error is %v", err)
	}
	var said []string
	for line := range strings.Lines(log) {
		_, message, _ := strings.Cut(line, "hook: ")
		said = append(said, message)
	}
	if strings.Join(said, "") != "[withheld]\ntoken=[withheld]\ndenied\n" {
		t.Errorf("%d lines were passed on, or not the right ones", len(said))
	}
}

func TestCtrlCEndsAHookButNotAnApply(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(fault.Interrupted.Errorf("stopped"))
	log := logOf(func(s session) {
		if err := s.hookWith("sleep 60; echo hooked")(ctx, rotation.Event{}); fault.KindOf(err) != fault.Interrupted {
			t.Errorf("the hook ended with %v", err)
		}
		if err := s.applyWith("sleep 0.2; echo applied")(ctx); err != nil {
			t.Errorf("the apply ended with %v", err)
		}
	})
	if !strings.Contains(log, "apply: applied") || strings.Contains(log, "hooked") {
		t.Error(log)
	}
}

func TestAScriptThatNeverEndsIsEndedByTheWaitTimeout(t *testing.T) {
	for _, script := range []string{"sleep 60", "yes", "yes | tr -d '\\n'"} {
		log := logOf(func(s session) {
			s.target.WaitTimeout = 200 * time.Millisecond
			for _, err := range []error{s.hookWith(script)(t.Context(), rotation.Event{}), s.applyWith(script)(t.Context())} {
				if fault.KindOf(err) != fault.Failed || !strings.Contains(fault.HintOf(err), "raise --wait-timeout") {
					t.Errorf("%s ended with %v", script, err)
				}
			}
		})
		if len(log) > 2<<20 {
			t.Errorf("%s put %d bytes in the log", script, len(log))
		}
	}
}
