package report

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"
	"time"
)

const keptFailures = 30

// Meter gathers a report. It is safe for concurrent use.
type Meter struct {
	mu      sync.Mutex
	report  Report
	secrets map[string]*tokenSecret
	// counter is the value of the counter's last write.
	counter int
}

// NewMeter starts counting.
func NewMeter() *Meter {
	m := &Meter{secrets: map[string]*tokenSecret{}}
	m.Reset()
	return m
}

// Reset zeroes the counts and forgets terminated instances.
func (m *Meter) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report = Report{
		Version:   Version,
		Since:     time.Now(),
		Failures:  []Failure{},
		Instances: slices.DeleteFunc(m.report.Instances, func(i Instance) bool { return !i.Terminated.IsZero() }),
		Workloads: map[string]Workload{},
	}
}

// Report returns the counts so far.
func (m *Meter) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	report := m.report
	report.Failures = slices.Clone(report.Failures)
	report.Instances = slices.Clone(report.Instances)
	report.Workloads = maps.Clone(report.Workloads)
	for _, secret := range m.secrets {
		report.TokenSecretGap = max(report.TokenSecretGap, secret.gap())
	}
	for _, instance := range report.Instances {
		if instance.Terminated.IsZero() {
			continue
		}
		if instance.Role == Master {
			report.Replaced.Masters++
		} else {
			report.Replaced.Nodes++
		}
	}
	return report
}

// Request counts an API call. Its kind is that of its failure, or "" if it had none.
func (m *Meter) Request(who, kind, why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.Requests++
	switch kind {
	case AuthFailure:
		m.report.AuthFailures++
	case Unavailable:
		m.report.Unavailable++
	case SecretGap:
		m.report.TokenSecret401s++
	default:
		return
	}
	m.fail(who, kind, why)
}

// IngressRequest counts a request from outside, and why it failed if it did.
func (m *Meter) IngressRequest(node string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.IngressRequests++
	if err != nil {
		m.report.IngressFailures++
		m.fail("the ingress through "+node, Ingress, err.Error())
	}
}

// Wrote counts an acknowledged write. The counter stores one more than it has read, so a value comes twice only if it was lost.
func (m *Meter) Wrote(value int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.Writes++
	if value <= m.counter {
		m.report.LostWrites += m.counter - value + 1
		m.fail("the counter", LostWrite, fmt.Sprintf("it read %d after %d had been stored", value-1, m.counter))
	}
	m.counter = value
}

// fail needs the lock.
func (m *Meter) fail(who, kind, why string) {
	failures := m.report.Failures
	if i := slices.IndexFunc(failures, func(f Failure) bool { return f.Who == who && f.Kind == kind }); i >= 0 {
		failures[i].Count++
		return
	}
	log.Printf("%s: %s: %s", kind, who, why)
	failures = append(failures, Failure{Kind: kind, Who: who, Why: why, When: time.Now(), Count: 1})
	m.report.Failures = failures[max(0, len(failures)-keptFailures):]
}

// Launched records a new instance.
func (m *Meter) Launched(instance Instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.Instances = append(m.report.Instances, instance)
}

// Instance edits the record of an instance.
func (m *Meter) Instance(id string, edit func(*Instance)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range slices.Backward(m.report.Instances) {
		if m.report.Instances[i].ID == id {
			edit(&m.report.Instances[i])
			return
		}
	}
}

// Workload edits the counts of a workload.
func (m *Meter) Workload(name string, edit func(*Workload)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	workload := m.report.Workloads[name]
	edit(&workload)
	m.report.Workloads[name] = workload
}
