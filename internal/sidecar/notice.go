package sidecar

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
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

// Post sends each notice to the program over loopback.
type Post struct {
	url    string
	client *http.Client
}

// NewPost reads PORT[/PATH]. There is no way to name another host.
func NewPost(target string) (Post, error) {
	portText, path, _ := strings.Cut(target, "/")
	port, err := strconv.ParseUint(portText, 10, 16)
	address := fmt.Sprintf("http://127.0.0.1:%d/%s", port, path)
	_, urlErr := url.Parse(address)
	if err != nil || urlErr != nil || port == 0 {
		return Post{}, fmt.Errorf("%q is not PORT[/PATH], such as 8080/reload", target)
	}
	return Post{url: address, client: &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true}, // and no proxy
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       10 * time.Second,
	}}, nil
}

// Notify succeeds on a 2xx answer.
func (p Post) Notify(ctx context.Context, change Change) error {
	content, err := notice(change)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("POST %s: %s", p.url, response.Status)
	}
	return nil
}
