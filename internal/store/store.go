// Package store reads and conditionally writes objects in the state store.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"rotator/internal/fault"
	"rotator/internal/wait"
)

var (
	// ErrNotFound means that there is no such object.
	ErrNotFound = errors.New("no such object")
	// ErrConflict means that a write's condition failed.
	ErrConflict = errors.New("changed by someone else")
)

// Absent is the version of an object that does not exist.
const Absent = ""

// Store holds objects, named by s3:// URLs.
type Store interface {
	// Get returns an object, or ErrNotFound.
	Get(ctx context.Context, url string) (Object, error)
	// List returns the URLs of the objects below a folder's URL.
	List(ctx context.Context, folder string) ([]string, error)
	// Put writes an object that is still at this version and returns its next
	// one, or ErrConflict. After any error the write may have happened: use Write.
	Put(ctx context.Context, url string, data []byte, version string) (string, error)
	// Delete removes an object, if there is one.
	Delete(ctx context.Context, url string) error
}

// Object is an object's content, with times from the store's own clock.
type Object struct {
	Data       []byte
	Version    string
	ModifiedAt time.Time
	ReadAt     time.Time
}

const (
	writeAttempts = 4
	writeBackoff  = 250 * time.Millisecond // times the attempt
)

// Write is a Put that finds out what became of a write whose reply was lost,
// and that retries one that merely collided with another. An error with an exit code,
// such as a denial, is final.
func Write(ctx context.Context, s Store, url string, data []byte, version string) (string, error) {
	for attempt := 1; ; attempt++ {
		next, err := s.Put(ctx, url, data, version)
		if _, decided := errors.AsType[*fault.Error](err); err == nil || decided {
			return next, err
		}
		current, readErr := s.Get(ctx, url)
		if _, decided := errors.AsType[*fault.Error](readErr); decided {
			return "", readErr
		}
		known := readErr == nil || errors.Is(readErr, ErrNotFound)
		switch {
		case readErr == nil && bytes.Equal(current.Data, data):
			return current.Version, nil
		case known && current.Version != version:
			return "", fmt.Errorf("writing %s: %w", url, ErrConflict)
		case attempt == writeAttempts:
			// Not wrapped: an unconfirmed conflict may be this very write.
			return "", fmt.Errorf("writing %s: %s", url, err.Error())
		}
		if err := wait.Sleep(ctx, time.Duration(attempt)*writeBackoff); err != nil {
			return "", err
		}
	}
}
