package store_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"rotator/internal/store"
)

const url = "s3://bucket/object"

// oneObject is an S3 whose first write meets a mishap.
type oneObject struct {
	mu         sync.Mutex
	data       string
	mishap     func(o *oneObject, written string) (status int)
	encryption string
	// defaults answers the question about the bucket's encryption, which is refused if it is nil.
	defaults *string
}

func (o *oneObject) version() string { return fmt.Sprintf("%q", o.data) }

func (o *oneObject) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	written, _ := io.ReadAll(request.Body)
	switch query := request.URL.Query(); {
	case query.Has("encryption") && o.defaults != nil:
		fmt.Fprint(w, *o.defaults)
	case query.Has("encryption"):
		w.WriteHeader(http.StatusForbidden)
	case query.Has("continuation-token"):
		fmt.Fprint(w, "<ListBucketResult><Contents><Key>folder/b</Key></Contents></ListBucketResult>")
	case query.Has("list-type"):
		fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken><Contents><Key>folder/a</Key></Contents></ListBucketResult>")
	case request.Method == http.MethodGet:
		w.Header().Set("ETag", o.version())
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		fmt.Fprint(w, o.data)
	case request.Method == http.MethodDelete:
		o.data = ""
		w.WriteHeader(http.StatusNoContent)
	case o.mishap != nil:
		w.WriteHeader(o.mishap(o, string(written)))
		o.mishap = nil
	case request.Header.Get("If-Match") != o.version():
		w.WriteHeader(http.StatusPreconditionFailed)
	default:
		o.data, o.encryption = string(written), request.Header.Get("X-Amz-Server-Side-Encryption")
		w.Header().Set("ETag", o.version())
	}
}

func TestWriteTellsItsOwnWriteFromAnothers(t *testing.T) {
	for name, test := range map[string]struct {
		mishap func(*oneObject, string) int
		want   string
		err    error
	}{
		"a 409": {func(*oneObject, string) int { return http.StatusConflict }, "ours", nil},
		// The SDK's own retry then meets a 412.
		"a lost reply":   {func(o *oneObject, written string) int { o.data = written; return http.StatusInternalServerError }, "ours", nil},
		"another writer": {func(o *oneObject, _ string) int { o.data = "theirs"; return http.StatusPreconditionFailed }, "theirs", store.ErrConflict},
	} {
		object := &oneObject{data: "before", mishap: test.mishap}
		version, err := store.Write(t.Context(), storeOf(t, object), url, []byte("ours"), object.version())
		if !errors.Is(err, test.err) || object.data != test.want || err == nil && version != object.version() {
			t.Errorf("%s: the object is %q at version %s: %v", name, object.data, version, err)
		}
	}
}

func TestWritesAreEncryptedUnlessTheBucketDoesIt(t *testing.T) {
	for name, test := range map[string]struct {
		defaults *string
		want     string
	}{
		"a refusal":       {nil, "AES256"},
		"an empty answer": {new(""), "AES256"},
		"a default":       {new("<ServerSideEncryptionConfiguration><Rule></Rule></ServerSideEncryptionConfiguration>"), ""},
	} {
		object := &oneObject{defaults: test.defaults}
		if _, err := storeOf(t, object).Put(t.Context(), url, []byte("x"), object.version()); err != nil || object.encryption != test.want {
			t.Errorf("after %s it wrote with %q: %v", name, object.encryption, err)
		}
	}
}

func TestListReadsEveryPage(t *testing.T) {
	urls, err := storeOf(t, &oneObject{}).List(t.Context(), "s3://bucket/folder")
	if err != nil || !slices.Equal(urls, []string{"s3://bucket/folder/a", "s3://bucket/folder/b"}) {
		t.Errorf("listed %v: %v", urls, err)
	}
}

func TestDeleteCanBeRepeated(t *testing.T) {
	object := &oneObject{data: "before"}
	for range 2 {
		if err := storeOf(t, object).Delete(t.Context(), url); err != nil || object.data != "" {
			t.Errorf("the object is %q: %v", object.data, err)
		}
	}
}
