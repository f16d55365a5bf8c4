package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// volumeMark parts a volume's number from a key, as two volumes may have a key of one name. No key holds it.
const volumeMark = "//"

// Volumes follows several volumes as one source.
type Volumes struct {
	all  []Volume
	last []Files
}

// Follow returns the source of these volumes.
func Follow(volumes ...Volume) Source {
	if len(volumes) == 1 {
		return volumes[0]
	}
	return &Volumes{all: volumes, last: make([]Files, len(volumes))}
}

// Start fails unless each directory is a whole volume.
func (v *Volumes) Start(ctx context.Context, wake func()) error {
	for _, volume := range v.all {
		if err := volume.Start(ctx, wake); err != nil {
			return err
		}
	}
	return nil
}

// Existing returns the files of every volume.
func (v *Volumes) Existing() (files Files, updated []string) {
	for i, volume := range v.all {
		var keys []string
		v.last[i], keys = volume.Existing()
		updated = append(updated, keys...)
	}
	return v.merged(), updated
}

// Refresh lets no unreadable volume hold up the others.
func (v *Volumes) Refresh() (Files, error) {
	var failures error
	for i, volume := range v.all {
		files, err := volume.Refresh()
		if err == nil {
			v.last[i] = files
		}
		failures = errors.Join(failures, err)
	}
	return v.merged(), failures
}

func (v *Volumes) merged() Files {
	merged := Files{}
	for i, files := range v.last {
		for key, value := range files {
			merged[fmt.Sprintf("%04d%s%s", i, volumeMark, key)] = value
		}
	}
	return merged
}

// keyOf drops the volume's number, if the name has one.
func keyOf(name string) string {
	if _, key, numbered := strings.Cut(name, volumeMark); numbered {
		return key
	}
	return name
}

// byKey lets the later of two volumes give a key's value, as with envFrom.
func byKey(files Files) Files {
	plain := Files{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		plain[keyOf(name)] = files[name]
	}
	return plain
}
