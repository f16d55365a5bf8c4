package controller

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
)

// These stay within the API server's limits for an Event.
const (
	maxMessage = 1000
	maxAction  = 128
)

const (
	// reminder is how often a lasting problem is told again, since an Event is kept for an hour and may have been refused.
	reminder = 30 * time.Minute
	failed   = "Failed"
)

// note is something to tell a workload's owner.
type note struct {
	kind, reason, message string
	// Events that differ only in their message are merged, so this sets them apart.
	action string
	alert  bool // it goes to the chat too
}

func normal(reason, format string, args ...any) note {
	return note{kind: corev1.EventTypeNormal, reason: reason, message: fmt.Sprintf(format, args...), action: "Deliver"}
}

func warning(reason, format string, args ...any) note {
	return note{kind: corev1.EventTypeWarning, reason: reason, message: fmt.Sprintf(format, args...), action: "Deliver"}
}

func badAnnotation(problem policy.Problem) note {
	n := warning("BadAnnotation", "%s", problem)
	if problem.Idle {
		n.reason = "NoEffect"
	}
	n.action = problem.Annotation[:min(len(problem.Annotation), maxAction)]
	return n
}

func (r *reconciler) tell(ctx context.Context, w workload.Workload, notes ...note) {
	for _, n := range notes {
		r.tellOf(ctx, w.Object, slog.String("workload", w.String()), n)
		if n.alert && r.options.Alerts != nil {
			r.options.Alerts.Say(w.String(), n.reason, n.message)
		}
	}
}

func (r *reconciler) tellOf(ctx context.Context, object client.Object, name slog.Attr, n note) {
	if len(n.message) > maxMessage {
		n.message = strings.ToValidUTF8(n.message[:maxMessage], "") + "…"
	}
	r.events.Eventf(object, nil, n.kind, n.reason, n.action, "%s", n.message)
	eventsTotal.WithLabelValues(n.kind, n.reason).Inc()
	level := slog.LevelInfo
	if n.kind == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	logOf(ctx).Log(ctx, level, n.message, name, "reason", n.reason)
}

// logOf has the warning level that logr lacks.
func logOf(ctx context.Context) *slog.Logger {
	return slog.New(logr.ToSlogHandler(log.FromContext(ctx)))
}

// warn tells of each lasting problem when it begins, and again now and then.
func (r *reconciler) warn(ctx context.Context, w workload.Workload, m *memory, problems []note) {
	remind := time.Since(m.warnedAt) >= reminder
	if remind {
		m.warnedAt = time.Now()
	}
	r.tell(ctx, w, toTell(problems, m.warned, remind)...)
	m.warned = problems
}
