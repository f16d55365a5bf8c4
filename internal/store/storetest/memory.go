// Package storetest has a state store for tests.
package storetest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"rotator/internal/store"
)

// Memory is a store.Store. The zero value is empty, and works.
type Memory struct {
	mu      sync.Mutex
	objects map[string]store.Object
	writes  int
	// AroundPut, if set, stands in for each write, which it may deliver.
	AroundPut func(ctx context.Context, url string, deliver func() error) error
}

// Set writes an object unconditionally.
func (m *Memory) Set(url string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(url, data)
}

func (m *Memory) set(url string, data []byte) string {
	if m.objects == nil {
		m.objects = map[string]store.Object{}
	}
	m.writes++
	m.objects[url] = store.Object{Data: data, Version: strconv.Itoa(m.writes), ModifiedAt: time.Now()}
	return m.objects[url].Version
}

// Get implements store.Store.
func (m *Memory) Get(_ context.Context, url string) (store.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, found := m.objects[url]
	if !found {
		return object, store.ErrNotFound
	}
	object.ReadAt = time.Now()
	return object, nil
}

// List implements store.Store.
func (m *Memory) List(_ context.Context, folder string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)), func(url string) bool { return !strings.HasPrefix(url, folder+"/") }), nil
}

// Put implements store.Store.
func (m *Memory) Put(ctx context.Context, url string, data []byte, version string) (next string, err error) {
	deliver := func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.objects[url].Version != version {
			return store.ErrConflict
		}
		next = m.set(url, data)
		return nil
	}
	if m.AroundPut == nil {
		err = deliver()
	} else {
		err = m.AroundPut(ctx, url, deliver)
	}
	return next, err
}

// Delete implements store.Store.
func (m *Memory) Delete(_ context.Context, url string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, url)
	return nil
}
