package sidecar

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"rotator/internal/consumers"
)

// No key may begin with two dots, so these names never meet one.
const (
	generationPrefix = "..generation-"
	nextLink         = "..data-next"
)

// readerGrace is how long a replaced generation stays, for readers that have
// already resolved the link.
const readerGrace = 10 * time.Second

// Directory holds one file for each key, and replaces all of them at once.
type Directory struct {
	path string
	mode fs.FileMode
	lock *os.File
}

// OpenDirectory creates the directory if need be, and becomes its only writer.
func OpenDirectory(path string, mode fs.FileMode) (*Directory, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("cannot lock %s, which another `rotator sync` may be writing: %w", path, err)
	}
	return &Directory{path: path, mode: mode, lock: lock}, nil
}

// Close lets another writer in.
func (d *Directory) Close() error { return d.lock.Close() }

// Write fills a new generation and then moves the link to it, so a writer that
// dies at any point leaves a whole generation current.
func (d *Directory) Write(files Files) error {
	for key := range files {
		if !consumers.ValidKey(key) {
			return fmt.Errorf("the key %q cannot be the name of a file", key)
		}
		if _, err := os.Lstat(d.join(key)); err == nil && !d.isKeyLink(key) {
			return fmt.Errorf("%s exists, and `rotator sync` did not make it", d.join(key))
		}
	}
	generation, err := os.MkdirTemp(d.path, generationPrefix)
	if err != nil {
		return err
	}
	if err := errors.Join(d.fill(generation, files), os.Chmod(generation, 0o755)); err != nil {
		return errors.Join(err, os.RemoveAll(generation))
	}
	if err := d.makeCurrent(filepath.Base(generation)); err != nil {
		return errors.Join(err, os.RemoveAll(generation))
	}
	return d.linkKeys(files)
}

func (d *Directory) fill(generation string, files Files) error {
	for key, value := range files {
		if err := writeDurably(filepath.Join(generation, key), value, d.mode); err != nil {
			return err
		}
	}
	return nil
}

func (d *Directory) makeCurrent(generation string) error {
	if replaced, err := os.Readlink(d.join(dataLink)); err == nil {
		// Tidy counts the readers' grace from this time.
		_ = os.Chtimes(d.join(replaced), time.Time{}, time.Now())
	}
	_ = os.Remove(d.join(nextLink))
	if err := os.Symlink(generation, d.join(nextLink)); err != nil {
		return err
	}
	return os.Rename(d.join(nextLink), d.join(dataLink))
}

// linkKeys gives each key, and no other, a link through ..data.
func (d *Directory) linkKeys(files Files) error {
	for key := range files {
		if err := os.Symlink(filepath.Join(dataLink, key), d.join(key)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if _, kept := files[entry.Name()]; !kept && entry.Type() == fs.ModeSymlink && d.isKeyLink(entry.Name()) {
			err = errors.Join(err, os.Remove(d.join(entry.Name())))
		}
	}
	return err
}

// Tidy deletes the generations that were replaced or abandoned before the given time.
func (d *Directory) Tidy(before time.Time) error {
	current, _ := os.Readlink(d.join(dataLink))
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), generationPrefix) || entry.Name() == current {
			continue
		}
		if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(before) {
			err = errors.Join(err, os.RemoveAll(d.join(entry.Name())))
		}
	}
	return err
}

func (d *Directory) isKeyLink(name string) bool {
	target, _ := os.Readlink(d.join(name))
	return target == filepath.Join(dataLink, name)
}

func (d *Directory) join(name string) string { return filepath.Join(d.path, name) }
