// Package post tells other systems of changes, over HTTP. Their URLs are secrets, so none is ever logged.
package post

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	_ "golang.org/x/crypto/x509roots/fallback" // the image holds no certificates
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"rotator/internal/wait"
)

const (
	maxWaiting = 1000
	timeout    = 10 * time.Second
	firstPause = 500 * time.Millisecond
	maxPause   = 30 * time.Second
)

var (
	postsTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "rotator_posts_total", Help: "POSTs to the webhook and the chat, by whether they were sent, failed or were dropped.",
	}, []string{"to", "result"})
	postsWaiting = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "rotator_posts_waiting", Help: "POSTs that have yet to be accepted.",
	}, []string{"to"})
)

// Message is the body of one POST.
type Message struct {
	Topic       string // it replaces a message on this topic that still waits
	ContentType string
	Body        []byte
}

// Change has the field that Reloader sends, and names the object too.
func Change(kind, namespace, name string) Message {
	return asJSON(kind+"/"+namespace+"/"+name, map[string]string{"webhook": "update successful", "kind": kind, "namespace": namespace, "name": name})
}

func asJSON(topic string, fields map[string]string) Message {
	body, _ := json.Marshal(fields) // strings always encode
	return Message{topic, "application/json", body}
}

// Outbox sends messages one at a time, and tries each until it is accepted.
type Outbox struct {
	name, url string
	client    *http.Client
	added     chan struct{}

	mutex   sync.Mutex
	waiting []Message
}

// NewOutbox goes through the proxy, or if that is empty through the environment's.
func NewOutbox(name, address, proxy string) (*Outbox, error) {
	target, err := parseURL(address, "http", "https")
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if proxy != "" {
		through, err := parseURL(proxy, "http", "https", "socks5")
		if err != nil {
			return nil, fmt.Errorf("its proxy: %w", err)
		}
		transport.Proxy = http.ProxyURL(through)
	}
	// Following a redirect would turn the POST into a GET, and call that a success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: stay}
	return &Outbox{name: name, url: target.String(), client: client, added: make(chan struct{}, 1)}, nil
}

func parseURL(text string, schemes ...string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme) {
		return nil, errors.New("it is not a URL that begins with https:// or http://")
	}
	return parsed, nil
}

// Add never blocks. When the outbox is full, the oldest message gives way.
func (o *Outbox) Add(message Message) { o.enqueue(message, true) }

func (o *Outbox) enqueue(message Message, replace bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if i := slices.IndexFunc(o.waiting, func(m Message) bool { return m.Topic == message.Topic }); i < 0 {
		o.waiting = append(o.waiting, message)
	} else if replace {
		o.waiting[i] = message
	}
	if len(o.waiting) > maxWaiting {
		o.waiting = o.waiting[1:]
		postsTotal.WithLabelValues(o.name, "dropped").Inc()
	}
	postsWaiting.WithLabelValues(o.name).Set(float64(len(o.waiting)))
	select {
	case o.added <- struct{}{}:
	default:
	}
}

func (o *Outbox) next() (message Message, found bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	postsWaiting.WithLabelValues(o.name).Set(float64(len(o.waiting)))
	if found = len(o.waiting) > 0; found {
		message, o.waiting = o.waiting[0], o.waiting[1:]
	}
	return message, found
}

// Start sends until ctx ends. A refused message goes to the back, so that it holds up no other for good.
func (o *Outbox) Start(ctx context.Context) error {
	pause := firstPause
	for ctx.Err() == nil {
		message, found := o.next()
		if !found {
			select {
			case <-ctx.Done():
			case <-o.added:
			}
			continue
		}
		err := o.send(ctx, message)
		if err == nil {
			postsTotal.WithLabelValues(o.name, "sent").Inc()
			pause = firstPause
			continue
		}
		postsTotal.WithLabelValues(o.name, "failed").Inc()
		log.FromContext(ctx).Error(err, "cannot post, and will try again", "to", o.name, "about", message.Topic)
		o.enqueue(message, false)
		_ = wait.Sleep(ctx, pause)
		pause = min(2*pause, maxPause)
	}
	return nil
}

func (o *Outbox) send(ctx context.Context, message Message) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, o.url, bytes.NewReader(message.Body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", message.ContentType)
	response, err := o.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // a url.Error, which quotes the URL
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
