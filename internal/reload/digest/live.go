package digest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
)

// Live reads each object from the API server, once. An object that cannot be
// read looks absent, so check Err before acting on any answer.
type Live struct {
	fetch func(consumers.Ref, client.Object) error
	read  map[consumers.Ref]*Object
	err   error
}

// NewLive reads from one namespace, for as long as ctx lasts.
func NewLive(ctx context.Context, api client.Reader, namespace string) *Live {
	return &Live{
		read: map[consumers.Ref]*Object{},
		fetch: func(ref consumers.Ref, into client.Object) error {
			return api.Get(ctx, client.ObjectKey{Namespace: cmp.Or(ref.Namespace, namespace), Name: ref.Name}, into)
		},
	}
}

// Get implements Objects.
func (l *Live) Get(ref consumers.Ref) *Object {
	if _, known := l.read[ref]; !known && ref.Kind != consumers.ProviderClass {
		l.read[ref] = nil
		source := Empty(ref.Kind)
		if err := l.fetch(ref, source); err == nil {
			l.read[ref] = Of(source)
		} else if client.IgnoreNotFound(err) != nil {
			l.err = errors.Join(l.err, fmt.Errorf("cannot read %s: %w", ref, err))
		}
	}
	return l.read[ref]
}

// Names lists only the objects that were read, which needs no right to list.
func (l *Live) Names(kind consumers.Kind) []string {
	var names []string
	for ref, object := range l.read {
		if ref.Kind == kind && object != nil {
			names = append(names, ref.Name)
		}
	}
	return names
}

// Err returns the reads that failed.
func (l *Live) Err() error { return l.err }
