package sidecar

import (
	"context"
	"log/slog"

	"github.com/fsnotify/fsnotify"
)

// Volume follows a Secret, ConfigMap or projected volume that the kubelet writes.
type Volume struct {
	Path string
	Log  *slog.Logger
}

// Existing returns what the kubelet has written.
func (v Volume) Existing() (Files, []string) { return existingIn(v.Path) }

// Start fails unless the directory is a whole volume.
func (v Volume) Start(ctx context.Context, wake func()) error {
	if _, err := readFiles(v.Path); err != nil {
		return err
	}
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		context.AfterFunc(ctx, func() { watcher.Close() })
		err = watcher.Add(v.Path)
	}
	if err != nil {
		// A busy node can run out of inotify instances.
		v.Log.Warn("cannot watch the volume, so it is read once a second", "error", err)
		return nil
	}
	go func() {
		for {
			select {
			case <-watcher.Events:
			case err := <-watcher.Errors:
				v.Log.Debug("events may have been missed", "error", err)
			case <-ctx.Done():
				return
			}
			wake()
		}
	}()
	return nil
}

// Refresh reads the volume.
func (v Volume) Refresh() (Files, error) { return readFiles(v.Path) }
