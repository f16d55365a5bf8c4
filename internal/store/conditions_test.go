package store_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"rotator/internal/fault"
	"rotator/internal/store"
)

func storeOf(t *testing.T, handler http.Handler) *store.S3 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("S3_ENDPOINT", server.URL)
	t.Setenv("S3_ACCESS_KEY_ID", "test")
	t.Setenv("S3_SECRET_ACCESS_KEY", "test")
	s, err := store.NewS3(aws.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAStoreThatIgnoresConditionsIsFoundOut(t *testing.T) {
	for name, test := range map[string]struct {
		ignored       []string // as a method and a header
		reads, writes bool     // whether each finds it out
	}{
		"S3":                      {nil, false, false},
		"a proxy that drops them": {[]string{"GET If-Match", "PUT If-Match", "PUT If-None-Match"}, true, true},
		"no If-Match on writes":   {[]string{"PUT If-Match"}, false, true},
		"no If-None-Match":        {[]string{"PUT If-None-Match"}, false, true},
	} {
		exists := false
		s := storeOf(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			for _, ignored := range test.ignored {
				request.Header.Del(strings.TrimPrefix(ignored, request.Method+" "))
			}
			if request.Header.Get("If-Match") != "" || exists && request.Header.Get("If-None-Match") != "" {
				w.WriteHeader(http.StatusPreconditionFailed)
			}
			exists = exists || request.Method == http.MethodPut
		}))
		judge := func(what string, err error, want bool) {
			if (err != nil) != want || want && !errors.Is(err, store.ErrUnconditional) {
				t.Errorf("%s, %s: %v", name, what, err)
			}
		}
		judge("reading", s.TryConditionalRead(t.Context(), url), test.reads)
		judge("in the first run", store.TryConditions(t.Context(), s, url), test.writes)
		judge("in the next run", store.TryConditions(t.Context(), s, url), test.writes)
	}
}

func TestAnEndlessObjectIsRefused(t *testing.T) {
	s := storeOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("x", 1<<16))
		}
	}))
	if _, err := s.Get(t.Context(), url); fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), "larger than 8 MiB") {
		t.Errorf("got %v", err)
	}
}
