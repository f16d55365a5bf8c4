package rotation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Holders are the machines and pods that hold a cluster credential. They are
// stale by the measure of the latest rotation, at the point that it has reached.
type Holders struct {
	Consumers []report.Consumer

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
	name, err := words.Choose("credential", credential, r.shape.Credentials())
	if err != nil {
		return nil, err
	}
	if err := r.sync(ctx); err != nil {
		return nil, err
	}
	r.state = narrowedTo(name, r.state)
	if err := r.readSecrets(ctx); err != nil {
		return nil, err
	}
	h := &Holders{run: r, evictable: map[int]kube.Pod{}}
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

// Restart needs no record of its own: a new pod is younger than the rotation's marks, and so is current.
func (h *Holders) Restart(ctx context.Context, timeout time.Duration) error {
	r := h.run
	if r.stored.leaseHeld() {
		return fault.Locked.Errorf("a rotation is running, and restarts these pods itself: %s", r.stored.state.Lease.Holder).
			WithHint("follow it with `rotator status`")
	}
	r.options.WaitTimeout = timeout
	r.baseline.record.Store(&harm.Record{}) // what broke since the rotation began is not this command's doing
	err := r.restart(ctx, slices.Collect(maps.Values(h.evictable)))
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
	for _, pod := range h.run.running() {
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
func narrowedTo(name string, latest *checkpoint) *checkpoint {
	if latest == nil || !latest.rotates(name) {
		return &checkpoint{Credentials: []string{name}}
	}
	narrowed := *latest
	narrowed.Credentials, narrowed.Keys = []string{name}, nil
	if phases.IsKeyset(name) {
		narrowed.Keys = map[string]keyChange{name: latest.Keys[name]}
	}
	return &narrowed
}

func (h *Holders) addMachines(ctx context.Context) error {
	fleet, err := h.run.survey(ctx, h.run.state.Trust)
	for _, machine := range fleet.Machines {
		if !machine.Alive() || !h.run.reaches(machine.Role) {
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
	tokenSecrets, err := h.run.tokenSecretRefs(ctx)
	for _, pod := range h.run.running() {
		via, mark := h.run.state.podHolding(name, usesOf(pod, tokenSecrets))
		if via == "" {
			continue
		}
		consumer := report.Consumer{Kind: "pod", Name: pod.String(), Group: podSubject(pod, "").Group, Uses: []report.Use{{Via: via}}, State: report.Current}
		// Before the mark there is nothing newer that a restart would get.
		if mark != nil && notAfter(pod.ScheduledAt, mark) {
			consumer.State, consumer.Detail = report.Stale, unmanaged(pod)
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

// podHolding says how a pod holds the credential, or "", and the mark after which it gets the new one.
func (c *checkpoint) podHolding(name string, uses podUses) (via string, mark *time.Time) {
	switch {
	case name == phases.KubernetesCA && uses.rootCA:
		return "ca.crt", c.Marks.RootCA
	case name != phases.ServiceAccount:
		return "", nil
	case uses.token:
		return "projected token", c.Marks.Tokens
	case uses.tokenSecret && c.Strategy == phases.Emergency:
		return "token Secret", c.Marks.Tokens
	case uses.tokenSecret:
		return "token Secret", nil // a graceful rotation restarts it along with its Secret, before the mark
	}
	return "", nil
}
