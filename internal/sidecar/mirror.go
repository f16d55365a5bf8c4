package sidecar

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"rotator/internal/consumers"
)

// Mirror watches objects through the API and writes their keys to a directory.
type Mirror struct {
	API       cache.Getter // of the core group
	Namespace string
	Refs      []consumers.Ref
	Directory *Directory

	informers map[consumers.Ref]cache.SharedInformer
	written   Files
}

// Existing returns what an earlier run wrote.
func (m *Mirror) Existing() (Files, []string) { return existingIn(m.Directory.path) }

// Start watches each object by name, which a Role with resourceNames allows.
func (m *Mirror) Start(ctx context.Context, wake func()) error {
	m.informers = map[consumers.Ref]cache.SharedInformer{}
	for _, ref := range m.Refs {
		if m.informers[ref.Object()] != nil {
			continue
		}
		var example runtime.Object = &corev1.Secret{}
		if ref.Kind == consumers.ConfigMap {
			example = &corev1.ConfigMap{}
		}
		byName := fields.OneTermEqualSelector("metadata.name", ref.Name)
		informer := cache.NewSharedInformer(cache.NewListWatchFromClient(m.API, string(ref.Kind)+"s", m.Namespace, byName), example, 0)
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { wake() },
			UpdateFunc: func(_, _ any) { wake() },
		}); err != nil {
			return err
		}
		m.informers[ref.Object()] = informer
		go informer.RunWithContext(ctx)
	}
	return nil
}

// Refresh writes the objects' keys. When it fails, the last good files stay.
func (m *Mirror) Refresh() (Files, error) {
	// Old values that cannot be deleted are no reason to withhold new ones.
	untidy := m.Directory.Tidy(time.Now().Add(-readerGrace))
	files, err := m.gather()
	if err != nil {
		return nil, err
	}
	if m.written == nil || !maps.EqualFunc(files, m.written, bytes.Equal) {
		m.written = nil // a write that fails may have moved the link
		if err := m.Directory.Write(files); err != nil {
			return nil, err
		}
		m.written = files
	}
	return files, untidy
}

func (m *Mirror) gather() (Files, error) {
	files := Files{}
	origins := map[string]consumers.Ref{}
	for _, ref := range m.Refs {
		values, err := m.values(ref)
		if err != nil {
			return nil, err
		}
		for key, value := range values {
			if origin, taken := origins[key]; taken && origin != ref.Object() {
				return nil, fmt.Errorf("%s and %s both have the key %s", origin, ref.Object(), key)
			}
			files[key], origins[key] = value, ref.Object()
		}
	}
	return files, nil
}

func (m *Mirror) values(ref consumers.Ref) (Files, error) {
	informer := m.informers[ref.Object()]
	object, found, _ := informer.GetStore().GetByKey(m.Namespace + "/" + ref.Name)
	switch {
	case !found && !informer.HasSynced():
		return nil, fmt.Errorf("%s: %w", ref.Object(), errNotReadYet)
	case !found:
		return nil, fmt.Errorf("%s does not exist in the namespace %s", ref.Object(), m.Namespace)
	}
	values := consumers.Values(object.(runtime.Object))
	if ref.Key == "" {
		return values, nil
	}
	if value, found := values[ref.Key]; found {
		return Files{ref.Key: value}, nil
	}
	return nil, fmt.Errorf("%s has no key %s", ref.Object(), ref.Key)
}
