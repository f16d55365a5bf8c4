package reload

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
)

// releaseWindow is how far apart an edit and a change may be seen, and still be one release.
const releaseWindow = 2 * time.Second

// Edit is someone else's change of a pod template.
type Edit struct {
	Manifest string
	Version  string // the resource version that it made; empty if it was not seen being made
	Seen     time.Time
}

// Ride lets changes wait for someone else's rollout. They stay owed until it has ended
// with no pod from before them, so a rollout that is undone or stalls loses nothing.
type Ride struct {
	Edit        Edit
	Fingerprint string

	seen        time.Time          // the changes were made no later
	editIsLater bool               // so each pod that it brings has them
	writtenAt   time.Time          // by the API server's clock; zero if that is not known
	readAtStart bool               // no volume holds them
	placed      map[types.UID]bool // the pods that were on a node by then, and whether they had started
}

// MayRide reports whether it is worth looking at the pods, for changes that were first seen then.
func (p *Plan) MayRide(edit Edit, seen time.Time) bool {
	w, delivery := p.Workload, p.Delivery()
	switch {
	case edit.Manifest != p.Manifest(), w.Kind.Runs(), w.Manual != "", delivery != nil && delivery.Since.After(edit.Seen):
		return false
	case p.Action(p.Changed) == policy.Notify, slices.ContainsFunc(p.Changed, p.isPinned):
		return false
	}
	return seen.Sub(edit.Seen) < releaseWindow || !w.Progress().Done
}

// Ride begins one, given the pods as they are now. It is nil if the rollout has plainly come too early.
func (p *Plan) Ride(edit Edit, seen time.Time, pods []corev1.Pod) *Ride {
	r := &Ride{Edit: edit, Fingerprint: p.Fingerprint, seen: seen, readAtStart: true, placed: map[types.UID]bool{}}
	// Versions of different kinds have an order only while one etcd holds both, so the times must agree.
	together := seen.Sub(edit.Seen) < releaseWindow
	r.editIsLater = together
	dated := true
	for _, input := range p.Changed {
		object := p.Objects.Get(input.Object())
		r.editIsLater = r.editIsLater && object != nil && digest.Later(edit.Version, object.ResourceVersion)
		r.readAtStart = r.readAtStart && !input.mounted
		dated = dated && input.Key != "" && object.Has(input.Key) && !object.WrittenAt.IsZero()
		if dated && object.WrittenAt.After(r.writtenAt) {
			r.writtenAt = object.WrittenAt
		}
	}
	if !dated {
		r.writtenAt = time.Time{}
	}

	starting := false
	for _, pod := range pods {
		started := !startOf(pod).IsZero()
		starting = starting || !started
		if pod.Spec.NodeName != "" {
			r.placed[pod.UID] = started
		}
		mayYetRead := !started && r.readAtStart
		if pod.CreationTimestamp.After(edit.Seen) && r.isStale(pod) && !mayYetRead {
			return nil
		}
	}
	if !together && !starting {
		return nil
	}
	return r
}

// Arrived reports whether each of these pods has the changes.
func (r *Ride) Arrived(pods []corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && r.isStale(pod) })
}

func (r *Ride) isStale(pod corev1.Pod) bool {
	hadStarted, wasPlaced := r.placed[pod.UID]
	switch made := pod.CreationTimestamp.Time; {
	case !wasPlaced,
		// The slack must not let in a young pod from before the change, which an undone rollout would spare.
		r.editIsLater && made.After(r.seen.Add(-clockSlack)) && !made.Before(r.writtenAt),
		!r.writtenAt.IsZero() && made.After(r.writtenAt),
		r.readAtStart && !hadStarted && startOf(pod).After(r.seen):
		return false
	}
	return true
}

// startOf returns when the first container started, or the zero time.
func startOf(pod corev1.Pod) (first time.Time) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, state := range []corev1.ContainerState{status.State, status.LastTerminationState} {
			var at time.Time
			if state.Running != nil {
				at = state.Running.StartedAt.Time
			} else if state.Terminated != nil {
				at = state.Terminated.StartedAt.Time
			}
			if !at.IsZero() && (first.IsZero() || at.Before(first)) {
				first = at
			}
		}
	}
	return first
}

// Absorb records the changes as delivered, by a ride that has arrived.
func (p *Plan) Absorb() Step {
	step := p.Keep()
	for _, input := range p.Changed {
		step.Record.Digests[input.ID()] = input.Current
	}
	return step
}
