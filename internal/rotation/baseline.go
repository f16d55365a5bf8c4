package rotation

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"rotator/internal/evict"
	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

// DefaultBalancerDelay is how long a Service's load balancer is given to follow a change of its targets.
const DefaultBalancerDelay = 30 * time.Second

// baseline is the record of the cluster's health, which evictions read and raise from several goroutines.
type baseline struct {
	record   atomic.Pointer[harm.Record]
	apiAhead time.Duration // of this machine's clock
}

func (r *Run) judge() harm.Judge {
	return harm.Judge{
		Cluster: r.edges.Kube, Record: r.baseline.record.Load(), Now: time.Now().Add(r.baseline.apiAhead), BalancerDelay: r.balancerDelay(),
		Waived: r.options.Overrides.AllowDisruption || r.state.Strategy == phases.Emergency,
	}
}

func (r *Run) balancerDelay() time.Duration {
	return *cmp.Or(r.options.BalancerDelay, new(DefaultBalancerDelay))
}

// revise replaces the record with what the judge makes of it. The checkpoint's next write stores that.
func (r *Run) revise(revised func(harm.Judge) *harm.Record) {
	for {
		judge := r.judge()
		record := revised(judge)
		if record == judge.Record {
			return
		}
		if r.baseline.record.CompareAndSwap(judge.Record, record) {
			break
		}
	}
	if r.journal != nil {
		r.journal.edit(r.storeBaseline)
	}
}

func (r *Run) noteServing(workloads ...kube.Workload) {
	r.revise(func(judge harm.Judge) *harm.Record { return judge.Raised(workloads) })
}

func (r *Run) noteWorking(machines []harm.Machine) {
	r.revise(func(judge harm.Judge) *harm.Record { return judge.Seen(machines) })
}

func (r *Run) storeBaseline(state *checkpoint) { state.Baseline = r.baseline.record.Load() }

// beginBaseline records how the cluster stands before the rotation's first write.
func (r *Run) beginBaseline(fleet roll.Fleet) harm.Machines {
	// EC2 may not list yet an instance that was launched a moment ago.
	record, standing := r.judge().Begin(roll.Judged(fleet), r.state.Since.Add(-readLag))
	r.baseline.record.Store(record)
	r.storeBaseline(r.state)
	return standing
}

// keepBaseline takes in the workloads that have appeared or grown. A rotation that began with no
// record gets one now, which excuses no machine: the rotation may be what broke it.
func (r *Run) keepBaseline(ctx context.Context) error {
	if r.state.Strategy == phases.Emergency || r.baseline.record.Load() != nil {
		r.noteServing(r.edges.Kube.Workloads()...)
		return nil
	}
	fleet, err := r.survey(ctx, "")
	if err != nil {
		return err
	}
	record, _ := r.judge().Begin(roll.Judged(fleet), time.Time{})
	record.Broken = nil
	r.baseline.record.Store(record)
	return r.journal.save(ctx, r.storeBaseline)
}

func (t rollTo) Judge() harm.Judge { return t.judge() }

func (t rollTo) NoteBalancer(ctx context.Context, name string, usual harm.Targets) error {
	record := t.baseline.record.Load()
	if record == nil || record.Balancers[name] == usual {
		return nil
	}
	t.baseline.record.Store(record.WithBalancer(name, usual))
	return t.journal.save(ctx, t.storeBaseline)
}

// judged is the cluster for one step's evictions.
func (r *Run) judged(kind evict.Kind) kube.Cluster {
	return evict.New(r.edges.Kube, kind, r.judge, r.revise)
}
