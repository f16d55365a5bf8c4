package webhook

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const secret = "s3cr3t"

func TestNoErrorHoldsTheURL(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"404 Not Found": func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), http.StatusNotFound) },
		"302 Found":     func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/sign-in", http.StatusFound) },
		"EOF":           func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"malformed HTTP": func(w http.ResponseWriter, r *http.Request) {
			connection, _, _ := http.NewResponseController(w).Hijack()
			defer connection.Close()
			fmt.Fprintf(connection, "unknown %s\r\n\r\n", r.URL)
		},
		"connection refused": nil,
	} {
		server := httptest.NewServer(answer)
		if answer == nil {
			server.Close()
		}
		hook, err := New(server.URL+"/services/"+secret+"?key="+secret, "")
		if err != nil {
			t.Fatal(err)
		}
		said := fmt.Sprint(hook.Post(t.Context(), "text/plain", nil))
		if !strings.Contains(said, want) || strings.Contains(said, secret) || strings.Contains(said, "127.0.0.1") {
			t.Errorf("got %q, want %q and no part of the URL", said, want)
		}
		server.Close()
	}
}

func TestWhatIsNoURL(t *testing.T) {
	for _, typed := range []string{"example.com/" + secret, "ftp://example.com/" + secret, "https://:443/" + secret, "https://example.com/%" + secret, "https://example.com/a https://example.com/" + secret} {
		if _, err := New(typed, ""); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%q gave %v", typed, err)
		}
	}
	if _, err := New(" HTTPS://example.com/a\r\n", ""); err != nil {
		t.Error(err)
	}
}
