package sidecar

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// dataLink names the current generation of a directory, as in a kubelet's volume.
const dataLink = "..data"

// Files maps keys to their values.
type Files map[string][]byte

// readFiles returns one whole generation of dir.
func readFiles(dir string) (Files, error) {
	link := filepath.Join(dir, dataLink)
	for {
		generation, err := os.Readlink(link)
		if err != nil {
			return nil, fmt.Errorf("%s is not a whole Secret, ConfigMap or projected volume: %w", dir, err)
		}
		files, err := readTree(os.DirFS(filepath.Join(dir, generation)))
		// The kubelet deletes a generation as soon as it has moved the link.
		if after, _ := os.Readlink(link); after == generation {
			if err != nil {
				return nil, fmt.Errorf("cannot read %s: %w", dir, err)
			}
			return files, nil
		}
	}
}

// existingIn is Source.Existing for one directory.
func existingIn(dir string) (files Files, updated []string) {
	files, _ = readFiles(dir)
	if everUpdated(dir) {
		updated = slices.Collect(maps.Keys(files))
	}
	return files, updated
}

func readTree(tree fs.FS) (Files, error) {
	files := Files{}
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path], err = fs.ReadFile(tree, path)
		}
		return err
	})
	return files, err
}

// everUpdated reports whether dir is past its first generation. A key's own
// link is made once, after the first ..data, and ..data anew for each update.
func everUpdated(dir string) bool {
	data, err := os.Lstat(filepath.Join(dir, dataLink))
	if err != nil {
		return false
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && entry.Type() == fs.ModeSymlink && info.ModTime().Before(data.ModTime()) {
			return true
		}
	}
	return false
}

// publishFile makes the file appear whole or not at all.
func publishFile(path string, content []byte, mode fs.FileMode) error {
	draft := filepath.Join(filepath.Dir(path), "..draft-"+filepath.Base(path))
	err := writeDurably(draft, content, mode)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft) // or each try on a full disk would leave one
	}
	return err
}

func writeDurably(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
}
