// Package fence lets a write through only while the lease is surely held. Each wrapper embeds
// the reading half of an edge and nothing of the other, so a new write does not compile until it is fenced.
package fence

import (
	"context"

	"rotator/internal/kops"
	"rotator/internal/store"
)

// Fence fails unless a write may be made now.
type Fence func() error

// Do makes one write.
func (f Fence) Do(write func() error) error {
	if err := f(); err != nil {
		return err
	}
	return write()
}

// Get makes one write that has a result.
func Get[T any](f Fence, write func() (T, error)) (result T, err error) {
	if err := f(); err != nil {
		return result, err
	}
	return write()
}

// Store fences the state store.
func (f Fence) Store(objects store.Store) store.Store { return fencedStore{objects, objects, f} }

type storeReader interface {
	Get(ctx context.Context, url string) (store.Object, error)
	List(ctx context.Context, folder string) ([]string, error)
}

type fencedStore struct {
	storeReader
	writer store.Store
	fence  Fence
}

func (s fencedStore) Put(ctx context.Context, url string, data []byte, version string) (string, error) {
	return Get(s.fence, func() (string, error) { return s.writer.Put(ctx, url, data, version) })
}

func (s fencedStore) Delete(ctx context.Context, url string) error {
	return s.fence.Do(func() error { return s.writer.Delete(ctx, url) })
}

// Kops fences the kops binary.
func (f Fence) Kops(tool kops.Tool) kops.Tool { return fencedKops{tool, tool, f} }

type kopsReader interface {
	Version(ctx context.Context) (string, error)
	Pending(ctx context.Context, roles ...kops.Role) ([]string, error)
}

type fencedKops struct {
	kopsReader
	writer kops.Tool
	fence  Fence
}

func (k fencedKops) Update(ctx context.Context, roles ...kops.Role) error {
	return k.fence.Do(func() error { return k.writer.Update(ctx, roles...) })
}

// Script fences a command of the operator's, which may be nil.
func (f Fence) Script(script func(context.Context) error) func(context.Context) error {
	if script == nil {
		return nil
	}
	return func(ctx context.Context) error { return f.Do(func() error { return script(ctx) }) }
}
