package witness

import (
	"context"
	"time"

	"rotator/internal/report"
	"rotator/internal/summary"
)

const (
	publishEvery = time.Minute
	// Reading the lifetimes lists every machine, so a run reads them only this often, and in each new phase.
	lifetimesServe = 30 * time.Minute
)

// publisher writes the fleet's summary. It takes the rotation from the store, since this run may have lost it to another.
type publisher struct {
	Cluster
	lifetimes []report.Lifetime
	readAt    time.Time
	readIn    string // a phase
}

// renew is for a run that goes on.
func (p *publisher) renew(ctx context.Context) error {
	return p.publish(ctx, publishEvery, func(phase string) bool { return phase == p.readIn && time.Since(p.readAt) < lifetimesServe })
}

// conclude is for a run that has ended.
func (p *publisher) conclude(ctx context.Context, hurried bool) error {
	return p.publish(ctx, 0, func(string) bool { return hurried })
}

func (p *publisher) publish(ctx context.Context, renewedEvery time.Duration, lifetimesWillDo func(phase string) bool) error {
	return summary.Publish(ctx, p.Records.Store, p.SummaryURLs, func(ctx context.Context) (summary.Summary, error) {
		status, err := p.Records.Latest(ctx)
		if err != nil {
			return summary.Summary{}, err
		}
		if p.lifetimes == nil || !lifetimesWillDo(status.NextPhase) {
			lifetimes, err := p.Lifetimes(ctx)
			if err == nil {
				p.lifetimes, p.readAt, p.readIn = lifetimes, time.Now(), status.NextPhase
			} else if p.lifetimes == nil || !status.Condition.Unfinished() {
				// Earlier dates will do to tell of a failure, which may be this very one, but not for a rotation's result.
				return summary.Summary{}, err
			}
		}
		made := summary.New(status.Cluster, p.lifetimes, status.Standing(), time.Now())
		made.RenewedEvery = int(renewedEvery.Seconds())
		return made, nil
	})
}
