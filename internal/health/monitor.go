// Package health keeps the record of how well the cluster was, hands out the judge of harm
// for the moment, and waits for the cluster to be as well again.
package health

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/progress"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

// Journal stores the record.
type Journal interface {
	Save(context.Context, func(*checkpoint.State)) error
	Edit(func(*checkpoint.State))
}

// Surveyor lists the machines.
type Surveyor interface {
	All(context.Context, phases.Trust) (roll.Roster, error)
	// Forget has the next listing ask the cloud.
	Forget()
}

// Monitor serves one command. Evictions read and raise its record from several goroutines.
type Monitor struct {
	observe.Picture
	Course   *intent.Course
	Journal  Journal
	Survey   Surveyor
	Progress progress.Reporter

	record atomic.Pointer[harm.Record]
	// recent is the last survey's machines.
	recent   []roll.Machine
	recentAt time.Time
}

// Use judges by this record from now on. It may be nil.
func (m *Monitor) Use(record *harm.Record) { m.record.Store(record) }

// Judge is the judge of harm at this moment.
func (m *Monitor) Judge() harm.Judge {
	return harm.Judge{
		Cluster: m.API.Cache, Record: m.record.Load(), Now: m.API.Now(), BalancerDelay: m.Course.BalancerLag(),
		Waived: m.Course.Overrides.AllowDisruption || m.Course.State().Emergency(), Expendable: m.Course.Overrides.Named.Workloads,
	}
}

// Revise replaces the record with what the judge makes of it. The checkpoint's next write stores that.
func (m *Monitor) Revise(revised func(harm.Judge) *harm.Record) {
	for {
		judge := m.Judge()
		record := revised(judge)
		if record == judge.Record {
			return
		}
		if m.record.CompareAndSwap(judge.Record, record) {
			break
		}
	}
	m.Journal.Edit(m.store)
}

func (m *Monitor) store(state *checkpoint.State) { state.Baseline = m.record.Load() }

// NoteServing takes in how many pods of these workloads are ready, if that is more than ever.
func (m *Monitor) NoteServing(workloads ...kube.Workload) {
	m.Revise(func(judge harm.Judge) *harm.Record { return judge.Raised(workloads) })
}

// NoteSurvey takes in which of the machines work.
func (m *Monitor) NoteSurvey(roster roll.Roster) {
	m.recent, m.recentAt = slices.Clone(roster.Machines), time.Now()
	m.noteWorking(roll.Judged(roster))
}

func (m *Monitor) noteWorking(machines []harm.Machine) {
	m.Revise(func(judge harm.Judge) *harm.Record { return judge.Seen(machines) })
}

// NoteBalancer records how many healthy targets a group's balancer usually has.
func (m *Monitor) NoteBalancer(ctx context.Context, name string, usual harm.Targets) error {
	record := m.record.Load()
	if record == nil || record.Balancers[name] == usual {
		return nil
	}
	m.record.Store(record.WithBalancer(name, usual))
	return m.Journal.Save(ctx, m.store)
}

// Begin records how the cluster stands before the rotation's first write, and says what is wrong with it.
func (m *Monitor) Begin(roster roll.Roster) []finding.Finding {
	// EC2 may not list yet an instance that was launched a moment ago.
	record, standing := m.Judge().Begin(roll.Judged(roster), m.Course.State().Since.Add(-observe.ReadLag))
	m.record.Store(record)
	m.Journal.Edit(m.store)
	return check.HealthAtStart(m.Course, standing, record, m.Judge().Degraded())
}

// Keep takes in the workloads that have appeared or grown. A rotation that began with no
// record gets one now, which excuses no machine: the rotation may be what broke it.
func (m *Monitor) Keep(ctx context.Context) error {
	if m.Course.State().Emergency() || m.record.Load() != nil {
		m.NoteServing(m.API.Workloads()...)
		return nil
	}
	roster, err := m.Survey.All(ctx, "")
	if err != nil {
		return err
	}
	record, _ := m.Judge().Begin(roll.Judged(roster), time.Time{})
	record.Broken = nil
	m.record.Store(record)
	return m.Journal.Save(ctx, m.store)
}
