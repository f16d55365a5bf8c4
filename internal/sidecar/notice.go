package sidecar

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"
)

const noticeVersion = 1

// notice names the changed keys, and never their values.
func notice(change Change) ([]byte, error) {
	content, err := json.Marshal(struct {
		Version int      `json:"version"`
		Keys    []string `json:"keys"`
	}{noticeVersion, change.Keys})
	return append(content, '\n'), err
}

// NoticeFile writes each notice to a new file in Dir. The names sort by time.
type NoticeFile struct{ Dir string }

// Notify writes the file.
func (n NoticeFile) Notify(_ context.Context, change Change) error {
	content, err := notice(change)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("changed-%s-%s.json", time.Now().UTC().Format("20060102T150405.000000Z"), rand.Text()[:8])
	return publishFile(filepath.Join(n.Dir, name), content, 0o644)
}
