// Package auditlog finds in a Kubernetes audit log who still calls with an old credential.
//
// An event never names the key behind a credential, only the credential itself. So each is dated:
// by rotator's record of it, by the event that issued it, or by when it was first seen to work.
package auditlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"rotator/internal/fault"
)

// longestLine is room for an event with the largest object that etcd stores, in its request and its response.
const longestLine = 16 << 20

const formatHint = "give what kube-apiserver writes to --audit-log-path, one JSON event a line, plain or gzip"

// Event is the part of an audit.k8s.io Event that says who called.
type Event struct {
	Verb string `json:"verb"`
	URI  string `json:"requestURI"`
	User struct {
		Name  string              `json:"username"`
		UID   string              `json:"uid"`
		Extra map[string][]string `json:"extra"`
	} `json:"user"`
	Addresses []string `json:"sourceIPs"`
	Agent     string   `json:"userAgent"`
	Object    struct {
		Resource string `json:"resource"`
		Name     string `json:"name"`
	} `json:"objectRef"`
	Response struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	ReceivedAt  time.Time         `json:"requestReceivedTimestamp"`
	LoggedAt    time.Time         `json:"stageTimestamp"` // for a watch, long after it was received
	Annotations map[string]string `json:"annotations"`
}

// line is an event, or a batch of them as the webhook backend sends it.
type line struct {
	Event
	Kind       string  `json:"kind"`
	APIVersion string  `json:"apiVersion"`
	Items      []Event `json:"items"`
}

// ReadFile visits each event of a log, which may be a pipe. An API server may be writing the
// last line just now, so one that is cut short is passed over, with a note that says so.
func ReadFile(ctx context.Context, path string, visit func(Event) error) (note string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", unreadable(path, err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()

	torn, err := read(file, visit)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil:
		return "", unreadable(path, err)
	case torn > 0:
		note = fmt.Sprintf("The last line of %s, line %d, is cut short and was passed over.", path, torn)
	}
	return note, nil
}

func unreadable(path string, cause error) error {
	hint := fault.HintOf(cause)
	if failed, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = failed.Err
	}
	if hint == "" {
		hint = formatHint
	}
	return fault.Usage.Errorf("cannot read the audit log %s: %w", path, cause).WithHint("%s", hint)
}

// read returns the number of the last line, if that is torn. No error quotes the log, which may hold Secrets.
func read(file io.Reader, visit func(Event) error) (torn int, err error) {
	content, err := unpacked(file)
	if err != nil {
		return 0, whyBroken(err, 1)
	}
	lines := bufio.NewScanner(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), longestLine)
	number, total := 0, 0
	for lines.Scan() {
		number++
		// Files that were joined have a byte order mark each.
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		if torn > 0 {
			return 0, fault.Usage.Errorf("line %d is cut short, and is not the last", torn).WithHint("remove that line")
		}
		events, err := parse(text)
		if errors.Is(err, errTorn) && total > 0 {
			torn = number
		} else if err != nil && lines.Err() == nil {
			return 0, fmt.Errorf("line %d %w", number, err)
		}
		for _, event := range events {
			if err := visit(event); err != nil {
				return 0, err
			}
		}
		total += len(events)
	}
	switch {
	case lines.Err() != nil:
		return 0, whyBroken(lines.Err(), number+1)
	case total == 0:
		return 0, fault.Usage.Errorf("it holds no event").WithHint("check that the API servers have an audit policy that logs requests at the level Metadata")
	}
	return torn, nil
}

func unpacked(file io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(file, 64<<10)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

func whyBroken(err error, number int) error {
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
		return err
	}
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return fault.Usage.Errorf("line %d is longer than the limit of %d MiB", number, longestLine>>20).
			WithHint("%s; `jq -c 'del(.requestObject, .responseObject)'` shortens its events", formatHint)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fault.Usage.Errorf("its gzip data is cut short").WithHint("fetch the file again")
	}
	return fault.Usage.Errorf("its gzip data is damaged: %w", err).WithHint("fetch the file again")
}

var errTorn = errors.New("is cut short")

func parse(text []byte) ([]Event, error) {
	var parsed line
	err := json.Unmarshal(text, &parsed, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_, badSyntax := errors.AsType[*jsontext.SyntacticError](err)
	field, badField := errors.AsType[*json.SemanticError](err)
	switch {
	case text[0] != '{' || string(text) == "{":
		return nil, whyForeign(text)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errTorn
	case badSyntax:
		return nil, errors.New("is not valid JSON")
	case !strings.HasPrefix(parsed.APIVersion, "audit.k8s.io/") && parsed.ReceivedAt.IsZero() && parsed.LoggedAt.IsZero():
		return nil, fault.Usage.Errorf("is JSON, but no Kubernetes audit event").
			WithHint("%s; if a log shipper wrapped the events, unwrap them, as with `jq -r .message`", formatHint)
	case badField:
		return nil, fault.Usage.Errorf("has the field %q in another type or form than an audit event's", clipped(string(field.JSONPointer))).
			WithHint("%s, with times as in 2027-03-01T12:00:00Z and codes as numbers", formatHint)
	case err != nil:
		return nil, errors.New("is not an audit event")
	}
	events := parsed.Items
	if parsed.Kind != "EventList" {
		events = []Event{parsed.Event}
	}
	for i := range events {
		event := &events[i]
		if event.ReceivedAt.IsZero() {
			event.ReceivedAt = event.LoggedAt
		} else if event.LoggedAt.IsZero() {
			event.LoggedAt = event.ReceivedAt
		}
		if event.ReceivedAt.IsZero() {
			return nil, errors.New("has no requestReceivedTimestamp, so it is no audit event")
		}
	}
	return events, nil
}

func whyForeign(text []byte) error {
	switch {
	case string(text) == "{":
		return fault.Usage.Errorf("%w, or opens JSON that is spread over several lines", errTorn).WithHint("`jq -c .` puts each event on one line")
	case text[0] == '[':
		return fault.Usage.Errorf("opens a JSON array").WithHint("`jq -c '.[]'` puts each event on one line")
	case bytes.Contains(text, []byte(" AUDIT: id=")):
		return fault.Usage.Errorf("is in the legacy format, which names no credential").WithHint("set kubeAPIServer.auditLogFormat to json")
	case bytes.ContainsRune(text, 0):
		return errors.New("is binary, as an archive or another compression than gzip is")
	}
	return errors.New("is not a JSON object")
}
