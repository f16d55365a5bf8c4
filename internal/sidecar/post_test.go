package sidecar

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

func TestPostIsRetriedAndFollowsNoRedirect(t *testing.T) {
	t.Parallel()
	volume, set := newVolume(t)
	requests := &journal{}
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(requests, "%s %s file=%s %s", r.Method, r.URL, readFile(filepath.Join(volume.Path, "password")), body)
		if count.Add(1) == 1 {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	post, err := NewPost(strings.TrimPrefix(server.URL, "http://127.0.0.1:")+"/-/reload", PostOptions{})
	must(t, err)
	other := &journal{}
	run(t, &Sidecar{Source: volume, Notifiers: []Notifier{post, other}})
	set("2", "1")
	eventually(t, strings.Repeat(`POST /-/reload file=2 {"version":1,"keys":["password"]}`+"\n", 2), requests.String)
	eventually(t, "[password]", other.String)
}

func TestPostTakesOnlyAPortAndAPath(t *testing.T) {
	for _, target := range []string{"", "0", "70000/x", "host.invalid:80/x", "http://host.invalid/", "80@host.invalid/x", "80/%zz?hunter2", "https://host.invalid:80", "http://me:hunter2@localhost:80", "localhost.invalid:80"} {
		if _, err := NewPost(target, PostOptions{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", target, err)
		}
	}
}

func TestPostTargets(t *testing.T) {
	for target, want := range map[string]string{
		"8080": "http://127.0.0.1:8080", ":8080/a?b=c": "http://127.0.0.1:8080/a?b=c", "localhost:80/a": "http://127.0.0.1:80/a",
		"HTTPS://LocalHost:8443/A": "https://127.0.0.1:8443/A", "https:8443/a": "https://127.0.0.1:8443/a", "http://[::1]:80/a": "http://[::1]:80/a",
	} {
		if post, err := NewPost(target, PostOptions{}); err != nil || post.url.String() != want {
			t.Errorf("%q gave %v, %v", target, post, err)
		}
	}
}

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestPostCredentialsAsPeopleSaveThem(t *testing.T) {
	for _, test := range []struct {
		options PostOptions
		want    string // the headers, or a part of the error
	}{
		{PostOptions{TokenFile: saved(t, "\ufeffabc \r\n")}, "map[Authorization:[Bearer abc]]"},
		{PostOptions{User: "me", PasswordFile: saved(t, "a b\r\n")}, "map[Authorization:[Basic bWU6YSBi]]"},
		{PostOptions{HeaderFiles: []string{"x-key=" + saved(t, "abc\n"), saved(t, "# mine\r\nA: 1\r\n\r\nb:2:3")}}, "map[A:[1] B:[2:3] X-Key:[abc]]"},
		{PostOptions{HeaderFiles: []string{saved(t, "A: 1\nhunter2\n")}}, "--post-header-file: line 2 is not"},
		{PostOptions{TokenFile: saved(t, "hunter2\nhunter2\n")}, "one line"},
		{PostOptions{TokenFile: saved(t, "\n")}, "is empty"},
		{PostOptions{TokenFile: saved(t, strings.Repeat("a", largestAccessFile+1))}, "larger than"},
		{PostOptions{PasswordFile: "hunter2"}, "--post-password-file: cannot read the file: no such file"},
		{PostOptions{CAFile: saved(t, "hunter2")}, "no PEM certificate"},
	} {
		read, err := test.options.read()
		got := fmt.Sprint(read.header)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

// The program serves its old certificate, and checks its old password, until the notice makes it reload.
func TestPostOverHTTPSWhileItsOwnCredentialsChange(t *testing.T) {
	t.Parallel()
	var password atomic.Value
	password.Store("1")
	passwordFile := saved(t, "1")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); user != "me" || given != password.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		password.Store(readFile(passwordFile))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	served := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	other, _, err := certutil.GenerateSelfSignedCertKey("other", nil, nil)
	must(t, err)
	open := func(options PostOptions) *Post {
		post, err := NewPost(server.URL+"/reload?token=hunter2", options)
		must(t, err)
		must(t, post.Remember())
		return post
	}

	for want, options := range map[string]PostOptions{
		"unknown authority": {CAFile: saved(t, string(other))},
		"not other.invalid": {CAFile: saved(t, served), ServerName: "other.invalid"},
		"401 Unauthorized":  {Insecure: true},
	} {
		if err := open(options).Notify(t.Context(), Change{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	caFile := saved(t, served)
	post := open(PostOptions{CAFile: caFile, User: "me", PasswordFile: passwordFile})
	for _, next := range []string{"2", "3", "4"} {
		must(t, os.WriteFile(passwordFile, []byte(next), 0o600))
		if next == "4" {
			must(t, os.WriteFile(caFile, other, 0o600))
		}
		if err := post.Notify(t.Context(), Change{}); err != nil || password.Load() != next {
			t.Fatalf("the program has password %v, want %s: %v", password.Load(), next, err)
		}
	}
}
