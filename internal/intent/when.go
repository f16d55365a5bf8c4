package intent

import (
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/roll"
	"rotator/internal/text"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Leave names the groups that this run holds back.
func (o *Options) Leave() roll.Leave { return roll.Leave{Groups: o.HoldGroups, AllBut: o.OnlyGroups} }

// HeedsPause reports whether a pause that was stored at this time stops the course. An emergency must go on,
// and so must the rollback for whose sake the rotation was paused.
func (c *Course) HeedsPause(storedAt time.Time) bool {
	state := c.State()
	return !state.Emergency() && (!c.Direction().Back || storedAt.After(state.Since))
}

// SoaksUntil is the earliest that a phase may begin, or zero.
func (c *Course) SoaksUntil(phase phases.Name) time.Time {
	if phase != phases.Distrust || c.Soak == 0 {
		return time.Time{}
	}
	return c.State().Phases.Get(phases.Reissue).FinishedAt.Add(c.Soak)
}

// settleWhenAndWhere checks the windows, the soak and the held groups against the course.
func (r *resolver) settleWhenAndWhere() (err error) {
	if r.HoldGroups, err = r.groupsNamed(r.HoldGroups); err != nil {
		return err
	}
	if r.OnlyGroups, err = r.groupsNamed(r.OnlyGroups); err != nil {
		return err
	}
	if i := slices.IndexFunc(r.HoldGroups, func(name string) bool { return slices.Contains(r.OnlyGroups, name) }); i >= 0 {
		return fault.Usage.Errorf("--hold-group and --instance-group both name %s", r.HoldGroups[i]).WithHint("the first keeps a group as it is, and the second rolls it")
	}
	if r.Kind == Idle {
		return nil
	}
	if r.state.Emergency() {
		return r.waitForNothing()
	}
	if held := slices.DeleteFunc(slices.Clone(r.cluster.Groups), func(name string) bool { return !r.Leave().Covers(name) }); len(held) > 0 {
		r.Note("Held back: %s. The run rolls the rest, and pauses where a held group would have to follow.", strings.Join(held, ", "))
	}
	if r.Soak > 0 && !r.state.Phases.Started(phases.Distrust) {
		r.Note("The old keys stay trusted for %s after reissue.", text.Span(r.Soak))
	}
	return nil
}

// waitForNothing refuses to begin an outage that the operator may think is confined. One that has begun goes on.
func (r *resolver) waitForNothing() error {
	waits := len(r.Windows) > 0 || r.Soak > 0
	switch {
	case r.Leave().Any():
		return fault.Usage.Errorf("an emergency cannot keep a group in service, so it takes neither --hold-group nor --instance-group").
			WithHint("leave them out: a machine with the old keys is cut off anyway")
	case waits && r.Kind != Resuming:
		return fault.Usage.Errorf("an emergency waits for nothing, so it takes neither --window nor --soak").WithHint("leave them out, and the outage begins at once")
	case waits:
		r.Windows, r.Soak = nil, 0
		r.Note("This is an emergency, which goes on whatever --window and --soak say.")
	}
	return nil
}

func (r *resolver) groupsNamed(typed []string) (names []string, _ error) {
	for _, each := range typed {
		// The Auto Scaling group's name has the cluster's at its end.
		name := strings.TrimSuffix(strings.TrimSuffix(each, "."+r.cluster.Name), ".masters")
		if !slices.Contains(r.cluster.Groups, name) {
			var err error
			if name, err = words.Choose("instance group", name, r.cluster.Groups); err != nil {
				return nil, err
			}
		}
		names = append(names, name)
	}
	return names, nil
}
