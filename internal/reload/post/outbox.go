// Package post tells other systems of changes, over HTTP. Their URLs are secrets, so none is ever logged.
package post

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"rotator/internal/wait"
	"rotator/internal/webhook"
)

const (
	maxWaiting = 1000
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
	name  string
	hook  *webhook.Hook
	added chan struct{}

	mutex   sync.Mutex
	waiting []Message
}

// NewOutbox goes through the proxy, or if that is empty through the environment's.
func NewOutbox(name, address, proxy string) (*Outbox, error) {
	hook, err := webhook.New(address, proxy)
	if err != nil {
		return nil, err
	}
	return &Outbox{name: name, hook: hook, added: make(chan struct{}, 1)}, nil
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
		err := o.hook.Post(ctx, message.ContentType, message.Body)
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
