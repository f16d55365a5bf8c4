package rotation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/step"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Holders are the machines and pods that hold a cluster credential. They are
// stale by the measure of the latest rotation, at the point that it has reached.
type Holders struct {
	Credential string // as the cluster spells it
	Consumers  []report.Consumer

	run       *Run
	evictable map[int]kube.Pod // the stale pods that a controller would replace, by their index in Consumers
	unmanaged []string         // the other stale pods
}

// FindHolders changes nothing.
func FindHolders(ctx context.Context, edges Edges, credential string) (*Holders, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return nil, err
	}
	name, err := words.Choose("credential", credential, r.credentials.Available())
	if err != nil {
		return nil, err
	}
	if r.ReachOf(name).Any(phases.InObjects) {
		return nil, fault.Usage.Errorf("pods hold %s through Secrets of their own", name).WithHint("name one of those, or see `rotator rotate --only %s`", name)
	}
	if err := r.tools.API.Sync(ctx); err != nil {
		return nil, err
	}
	r.journal.Propose(narrowedTo(name, r.State()))
	r.tools.Kube = edges.Kube // restarting pods needs no lease
	if err := r.credentials.Reread(ctx); err != nil {
		return nil, err
	}
	h := &Holders{Credential: name, run: r, evictable: map[int]kube.Pod{}}
	if err := h.addMachines(ctx); err != nil {
		return nil, err
	}
	return h, h.addPods(ctx, name)
}

// PlanRestart marks the pods that Restart would evict. Machines are a rotation's to replace.
func (h *Holders) PlanRestart() (planned int) {
	for i := range h.evictable {
		h.Consumers[i].Restart = report.RestartPlanned
	}
	return len(h.evictable)
}

// Restart needs no record of its own: a new pod is younger than the rotation's milestones, and so is current.
func (h *Holders) Restart(ctx context.Context, timeout time.Duration) error {
	r := h.run
	if stored := r.journal.Stored(); stored.LeaseHeld() {
		return fault.Locked.Errorf("a rotation is running, and restarts these pods itself: %s", stored.State.Lease.Holder).
			WithHint("follow it with `rotator status`")
	}
	r.WaitTimeout = timeout
	r.tools.Health.Use(&harm.Record{}) // what broke since the rotation began is not this command's doing
	err := step.Restart(ctx, r.tools, slices.Collect(maps.Values(h.evictable)))
	if stop, decided := errors.AsType[*fault.Error](err); decided && strings.Contains(stop.Hint, harm.Override) {
		stop.Hint = "mend that, then run the same command again" // this command has no override
	}
	h.noteOutcomes()
	if err != nil || len(h.unmanaged) == 0 {
		return err
	}
	return fault.Refused.Errorf("bare pods and running Jobs were left stale: %s", words.Some(h.unmanaged)).WithHint("restart them yourself")
}

func (h *Holders) noteOutcomes() {
	running := map[string]bool{}
	for _, pod := range h.run.tools.API.Running() {
		running[pod.UID] = true
	}
	for i, pod := range h.evictable {
		if running[pod.UID] {
			h.Consumers[i].Restart = report.RestartFailed
		} else {
			h.Consumers[i].State, h.Consumers[i].Restart = report.Current, report.RestartDone
		}
	}
}

// narrowedTo returns a state in which only this credential's staleness counts. The latest may be nil.
func narrowedTo(name string, latest *checkpoint.State) *checkpoint.State {
	if latest == nil || !latest.Rotates(name) {
		return &checkpoint.State{Credentials: []string{name}}
	}
	narrowed := *latest
	narrowed.Credentials, narrowed.Keys = []string{name}, nil
	if phases.IsKeyset(name) {
		narrowed.Keys = map[string]checkpoint.KeyChange{name: latest.Keys[name]}
	}
	return &narrowed
}

func (h *Holders) addMachines(ctx context.Context) error {
	roster, err := h.run.tools.Survey.All(ctx, h.run.State().Trust)
	for _, machine := range roster.Machines {
		if !machine.Alive() || !h.run.Reaches(machine.Role) {
			continue
		}
		consumer := report.Consumer{
			Kind: "machine", Name: machine.ID, Group: machine.InstanceGroup, Uses: []report.Use{{Via: "read at boot"}}, State: report.Current,
		}
		if machine.Stale != "" {
			consumer.State, consumer.Detail = report.Stale, machine.Stale
		}
		h.Consumers = append(h.Consumers, consumer)
	}
	return err
}

func (h *Holders) addPods(ctx context.Context, name string) error {
	tokenSecrets, err := h.run.tools.API.TokenSecretRefs(ctx)
	for _, pod := range h.run.tools.API.Running() {
		via, milestone := trust.PodHolding(h.run.State(), h.run.ReachOf(name), trust.UsesOf(h.run.tools.API, pod, tokenSecrets))
		if via == "" {
			continue
		}
		consumer := report.Consumer{Kind: "pod", Name: pod.String(), Group: check.PodSubject(pod, "").Group, Uses: []report.Use{{Via: via}}, State: report.Current}
		// Before the mark there is nothing newer that a restart would get.
		if milestone != nil && trust.NotAfter(pod.ScheduledAt, milestone) {
			consumer.State, consumer.Detail = report.Stale, check.Unmanaged(pod)
			if consumer.Detail == "" {
				h.evictable[len(h.Consumers)] = pod
			} else {
				h.unmanaged = append(h.unmanaged, consumer.Name)
			}
		}
		h.Consumers = append(h.Consumers, consumer)
	}
	return err
}
