package store

import (
	"context"
	"errors"
	"fmt"
)

// ErrUnconditional means that the store does not honour a request's condition.
var ErrUnconditional = errors.New("the state store does not honour conditional requests")

// noVersion is an ETag that no object has.
const noVersion = `"00000000000000000000000000000000"`

// TryConditions makes two writes that must fail. It keeps an object for that purpose, since they may not.
func TryConditions(ctx context.Context, s Store, url string) error {
	data := []byte("rotator writes this file to see whether the store honours conditions.\n")
	_, err := s.Put(ctx, url, data, Absent)
	if err == nil { // it may not have existed
		_, err = s.Put(ctx, url, data, Absent)
	}
	if !errors.Is(err, ErrConflict) {
		return orIgnored(err, "If-None-Match on a write")
	}
	if _, err := s.Put(ctx, url, data, noVersion); !errors.Is(err, ErrConflict) {
		return orIgnored(err, "If-Match on a write")
	}
	return nil
}

func orIgnored(err error, condition string) error {
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: it ignored %s", ErrUnconditional, condition)
}
