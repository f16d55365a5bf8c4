package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rotator/internal/report"
	"rotator/internal/store"
)

// evictionsPerPart keeps a write near 400 KB. A rotation of 5,000 nodes evicts some 300,000 pods, which no checkpoint could hold.
const evictionsPerPart = 2000

// Eviction is a pod that rotator took away, as it is stored.
type Eviction struct {
	Pod      string    `json:"pod"`
	Workload string    `json:"workload,omitempty"`
	Node     string    `json:"node,omitempty"`
	Phase    string    `json:"phase"`
	At       time.Time `json:"at"`
	Deleted  bool      `json:"deleted,omitzero"`
}

type evictionPart struct {
	Version   int        `json:"version"`
	Evictions []Eviction `json:"evictions"`
}

// EvictionLog is one run's. No other writes its files, so it needs no lease.
type EvictionLog struct {
	records Records
	run     string

	mu    sync.Mutex
	open  []Eviction // those after the last full part
	count int

	// These are Flush's: the open part's number, and what the store holds of it.
	part, flushed int
	stored        string
}

// LogEvictions begins the log of a run.
func (r Records) LogEvictions(runStartedAt time.Time) *EvictionLog {
	return &EvictionLog{records: r, run: nameOf(runStartedAt)}
}

// Add never waits for the store.
func (l *EvictionLog) Add(eviction Eviction) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.count = append(l.open, eviction), l.count+1
}

// Count includes those that are not stored yet.
func (l *EvictionLog) Count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// Flush stores what was added. After a failure the next call makes up for it. Calls must not overlap.
func (l *EvictionLog) Flush(ctx context.Context) error {
	for {
		l.mu.Lock()
		part := l.open[:min(len(l.open), evictionsPerPart)]
		l.mu.Unlock()
		if len(part) > l.flushed {
			if err := l.write(ctx, part); err != nil {
				return err
			}
		}
		if len(part) < evictionsPerPart {
			return nil
		}
		l.mu.Lock()
		l.open = l.open[evictionsPerPart:]
		l.mu.Unlock()
		l.part, l.flushed, l.stored = l.part+1, 0, store.Absent
	}
}

func (l *EvictionLog) write(ctx context.Context, part []Eviction) error {
	data, err := json.Marshal(evictionPart{version, part})
	if err != nil {
		return err
	}
	url, objects := l.records.url("evictions", fmt.Sprintf("%s-%04d.json", l.run, l.part)), l.records.Store
	stored, err := store.Write(ctx, objects, url, data, l.stored)
	if errors.Is(err, store.ErrConflict) { // with an earlier write of this log, whose reply was lost
		var current store.Object
		if current, err = objects.Get(ctx, url); err == nil {
			stored, err = store.Write(ctx, objects, url, data, current.Version)
		}
	}
	if err == nil {
		l.stored, l.flushed = stored, len(part)
	}
	return err
}

// AddEvictions lists in a status every eviction of its runs, oldest first, and says what is missing.
func (r Records) AddEvictions(ctx context.Context, status *report.Status) error {
	urls, err := r.Store.List(ctx, r.url("evictions"))
	if err != nil {
		return err
	}
	urls = slices.DeleteFunc(urls, func(url string) bool {
		name, _, _ := strings.Cut(path.Base(url), "-")
		return !slices.ContainsFunc(status.Runs, func(run report.Run) bool { return nameOf(run.StartedAt) == name })
	})
	slices.Sort(urls)
	parts, failures := make([]evictionPart, len(urls)), make([]error, len(urls))
	var reading errgroup.Group
	reading.SetLimit(parallelReads)
	for i, url := range urls {
		reading.Go(func() error {
			parts[i], _, failures[i] = read[evictionPart](ctx, r, url)
			return nil
		})
	}
	_ = reading.Wait()

	status.Evictions = []report.Eviction{}
	for i, part := range parts {
		if failures[i] != nil {
			status.Gaps = append(status.Gaps, "some evictions: "+failures[i].Error())
		}
		for _, eviction := range part.Evictions {
			status.Evictions = append(status.Evictions, report.Eviction(eviction))
		}
	}
	if missing := status.Evicted - len(status.Evictions); missing > 0 {
		status.Gaps = append(status.Gaps, fmt.Sprintf("the names of %d of the %d evicted pods", missing, status.Evicted))
	}
	if len(status.Evictions) == 0 && status.Pods > 0 {
		status.Gaps = append(status.Gaps, "the names of the pods that were restarted, which the first release of rotator did not keep")
	}
	status.Evicted = max(status.Evicted, len(status.Evictions))
	return context.Cause(ctx)
}
