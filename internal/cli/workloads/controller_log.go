package workloads

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"rotator/internal/words"
)

// logLevels are Reloader's. None goes below debug, where client-go would log the bodies of Secrets.
var logLevels = map[string]slog.Level{
	"trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"error": slog.LevelError, "fatal": slog.LevelError, "panic": slog.LevelError,
}

func atLevel(log *slog.Logger, typed string) (*slog.Logger, error) {
	name, err := words.Choose("log level", typed, slices.Sorted(maps.Keys(logLevels)))
	return slog.New(levelled{log.Handler(), logLevels[name]}), err
}

type levelled struct {
	slog.Handler
	least slog.Level
}

func (l levelled) Enabled(_ context.Context, level slog.Level) bool { return level >= l.least }

func (l levelled) WithAttrs(attributes []slog.Attr) slog.Handler {
	return levelled{l.Handler.WithAttrs(attributes), l.least}
}

func (l levelled) WithGroup(name string) slog.Handler {
	return levelled{l.Handler.WithGroup(name), l.least}
}
