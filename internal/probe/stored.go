package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"
)

const (
	// objectsPerPage keeps a page of the largest objects that etcd takes near 100 MB.
	objectsPerPage = 50
	largestPage    = 1 << 29
	pageTimeout    = time.Minute
)

// Stored is an object in etcd, without its value.
type Stored struct {
	Key string
	// Header names the key that encrypted it, as in k8s:enc:aescbc:v1:NAME:. It is "" if none did.
	Header string
}

var (
	encryptionHeader = regexp.MustCompile(`^k8s:enc:[a-z]+:v\d+:[ -9;-~]{1,253}:`)
	errNotEtcd       = errors.New("its answer is not etcd's") // a parser's own error could quote a value
)

// rangeRequest and rangeResponse are messages of etcd's JSON API.
type (
	rangeRequest struct {
		From  []byte `json:"key"`
		End   []byte `json:"range_end"`
		Limit int    `json:"limit"`
	}
	rangeResponse struct {
		Header  *struct{}                     `json:"header"`
		Objects []struct{ Key, Value []byte } `json:"kvs"`
		More    bool                          `json:"more"`
	}
)

// List implements Transport. Each page is read at the latest revision, which no compaction can take away.
func (h HTTPS) List(ctx context.Context, request Request, prefix string, visit func(Stored)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, transport, err := h.route(ctx, request)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()

	next := rangeRequest{From: []byte(prefix), End: []byte(prefix), Limit: objectsPerPage}
	next.End[len(prefix)-1]++
	for {
		page, err := readRange(ctx, transport, server, next)
		if err != nil {
			return err
		}
		began := next.From
		for _, object := range page.Objects {
			visit(Stored{string(object.Key), string(encryptionHeader.Find(object.Value))})
			next.From = append(object.Key, 0)
		}
		if !page.More {
			return nil
		}
		if bytes.Compare(next.From, began) <= 0 {
			return errNotEtcd
		}
	}
}

func readRange(ctx context.Context, transport http.RoundTripper, server string, keys rangeRequest) (page rangeResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	body, err := json.Marshal(keys)
	if err != nil {
		return page, err
	}
	sent, err := newRequest(ctx, server, Request{Path: "/v3/kv/range", Body: body})
	if err != nil {
		return page, err
	}
	reply, err := transport.RoundTrip(sent)
	if err != nil {
		return page, err
	}
	defer reply.Body.Close()
	switch body, err = io.ReadAll(io.LimitReader(reply.Body, largestPage)); {
	case err != nil:
		return page, err
	case reply.StatusCode == http.StatusNotFound:
		return page, errors.New("its JSON API is switched off (--enable-grpc-gateway)")
	case reply.StatusCode != http.StatusOK:
		return page, fmt.Errorf("it answered %d", reply.StatusCode)
	case json.Unmarshal(body, &page) != nil || page.Header == nil:
		return page, errNotEtcd
	}
	return page, nil
}
