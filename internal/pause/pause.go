// Package pause keeps the object in the state store by which anyone tells a rotation to stop. It is apart
// from the checkpoint, which only the holder of the lease may write.
package pause

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"rotator/internal/fault"
	"rotator/internal/store"
)

const (
	version = 1
	// File is below a cluster's folder. Any unknown file outside backups/ makes `kops delete cluster` refuse.
	File = "backups/rotator/pause.json"
	// attempts is how often a writer may lose a race with another.
	attempts = 3
)

// Order is the stored format: the latest pause or resume. A resume is written too, so that nobody needs the right to delete.
type Order struct {
	Version int       `json:"version"`
	Paused  bool      `json:"paused"`
	Who     string    `json:"who"`
	Reason  string    `json:"reason,omitempty"`
	At      time.Time `json:"at"`
}

// State is what the store holds. Its zero value means that no pause was ever asked for.
type State struct {
	Order
	// StoredAt is by the store's clock.
	StoredAt time.Time
	// Unreadable says what is wrong with the object. It then counts as a pause, since it may be one.
	Unreadable string

	storeVersion string
}

// Read returns the state at a URL.
func Read(ctx context.Context, objects store.Store, url string) (State, error) {
	object, err := objects.Get(ctx, url)
	if errors.Is(err, store.ErrNotFound) {
		return State{}, nil
	}
	if err != nil {
		return State{}, err
	}
	state := parse(object.Data)
	state.StoredAt, state.storeVersion = object.ModifiedAt, object.Version
	return state, nil
}

func parse(data []byte) State {
	var header struct {
		Version int
		Paused  *bool
	}
	var order Order
	switch err := json.Unmarshal(data, &header); {
	case header.Version > version:
		return State{Order: Order{Version: header.Version, Paused: true}, Unreadable: fmt.Sprintf("has format version %d, and this rotator reads up to %d", header.Version, version)}
	case err != nil || header.Version < 1 || header.Paused == nil || json.Unmarshal(data, &order) != nil:
		return State{Order: Order{Paused: true}, Unreadable: "is damaged"}
	}
	return State{Order: order}
}

// Give stores an order, and returns the state before it. A resume with no pause writes nothing.
func Give(ctx context.Context, objects store.Store, url string, order Order) (before State, err error) {
	order.Version, order.At = version, order.At.UTC().Truncate(time.Second)
	data, err := json.MarshalIndent(order, "", "  ")
	if err != nil {
		return before, err
	}
	for range attempts {
		if before, err = Read(ctx, objects, url); err != nil || !order.Paused && !before.Paused {
			return before, err
		}
		if before.Version > version {
			return before, fault.Refused.Errorf("%s %s", url, before.Unreadable).WithHint("use the newer rotator that wrote it")
		}
		_, err = store.Write(ctx, objects, url, append(data, '\n'), before.storeVersion)
		// A resume must not lift a pause that someone asked for after it was read.
		if !errors.Is(err, store.ErrConflict) || !order.Paused {
			break
		}
	}
	return before, err
}

// String words a pause, to follow "paused".
func (s State) String() string {
	if s.Unreadable != "" {
		return "because " + File + " " + s.Unreadable
	}
	said := fmt.Sprintf("by %s at %s", s.Who, s.At.UTC().Format("2006-01-02 15:04 MST"))
	if s.Reason != "" {
		said += ": " + s.Reason
	}
	return said
}

// Stop is the error with which a run ends for this pause, or nil if there is none.
func (s State) Stop() error {
	if !s.Paused {
		return nil
	}
	return fault.Paused.Errorf("paused %s", s).WithHint("`rotator resume` lifts the pause; then run the same command again")
}
