package step

import (
	"context"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/wait"
)

// publisherPatience is how long the controller manager may pause between two bundles that no pod reads.
const publisherPatience = 30 * time.Second

// awaitRootCA waits until whichever pod starts next reads the incoming CA.
func awaitRootCA(ctx context.Context, t *Tools) error {
	fewest, giveUpAt := 0, time.Time{}
	err := t.until(ctx, func(ctx context.Context) (wait.State, error) {
		read, unread, err := t.Credentials.LackingRootCA(ctx)
		if err != nil {
			return wait.State{}, err
		}
		if len(read) > 0 {
			giveUpAt = time.Time{}
			t.Journal.Edit(func(state *checkpoint.State) { state.Milestones.RootCA = nil })
			return wait.State{
				For:  "the CA to reach " + read[0].Name,
				Hint: "check that it is not immutable, that no quota or webhook refuses it, and that the leading kube-controller-manager runs on a new master",
			}, nil
		}
		// A pod may come at any moment, so these are waited for too, as long as the publisher gets on.
		if giveUpAt.IsZero() || len(unread) < fewest {
			fewest, giveUpAt = len(unread), time.Now().Add(publisherPatience)
		}
		if len(unread) > 0 && t.state().Milestones.RootCA == nil && time.Now().Before(giveUpAt) {
			return wait.State{For: "the CA to reach " + unread[0].Name, Advanced: true}, nil
		}
		finding.Warn(t.Progress, finding.Warning("root-ca-unpublished", "", "these keep the outgoing CA, and no pod reads them now").About(unread))
		return wait.State{}, nil
	})
	if err != nil {
		return err
	}
	return reach(ctx, t, rootCAMilestone)
}
