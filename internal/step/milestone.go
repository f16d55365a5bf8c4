package step

import (
	"context"
	"time"

	"rotator/internal/checkpoint"
)

// milestone picks one of the times after which a pod gets the incoming credential.
type milestone func(*checkpoint.Milestones) **time.Time

func rootCAMilestone(m *checkpoint.Milestones) **time.Time { return &m.RootCA }
func tokensMilestone(m *checkpoint.Milestones) **time.Time { return &m.Tokens }

// reach notes the API server's time, unless it is noted already.
func reach(ctx context.Context, t *Tools, pick milestone) error {
	if *pick(&t.state().Milestones) != nil {
		return nil
	}
	now, err := t.API.ReadClock(ctx)
	if err != nil {
		return err
	}
	if err := t.Journal.Save(ctx, func(state *checkpoint.State) { *pick(&state.Milestones) = &now }); err != nil {
		return err
	}
	t.plainlyLater = time.Now().Add(time.Second + serverSkew)
	return nil
}
