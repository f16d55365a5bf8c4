package rotation

import (
	"context"
	"slices"

	"rotator/internal/exit"
	"rotator/internal/kube"
	"rotator/internal/restart"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Holder is a machine or pod that holds a cluster credential.
type Holder struct {
	Kind  string // machine or pod
	Name  string
	Group string
	How   string
	Stale bool // by the measure of the latest rotation, at the point that it has reached

	pod kube.Pod
}

// Holders lists who holds a cluster credential.
func Holders(ctx context.Context, edges Edges, credential string) ([]Holder, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return nil, err
	}
	return r.holders(ctx, credential)
}

// RestartHolders restarts the stale pods among them. Machines are a rotation's to replace.
func RestartHolders(ctx context.Context, edges Edges, credential string, options Options) error {
	r, err := look(ctx, edges)
	if err != nil {
		return err
	}
	if r.stored.leaseHeld() {
		return heldBy(r.state.Lease.Holder)
	}
	r.options = options
	holders, err := r.holders(ctx, credential)
	if err != nil {
		return err
	}
	var pods []kube.Pod
	var left []string
	for _, holder := range holders {
		switch {
		case !holder.Stale || holder.Kind != "pod":
		case unmanaged(holder.pod) == "" || options.Overrides.ForcePods:
			pods = append(pods, holder.pod)
		default:
			left = append(left, holder.Name)
		}
	}
	if err := restart.Pods(ctx, edges.Kube, pods, restart.Options{Patience: r.patience(), Waiting: edges.Progress.Waiting}); err != nil || len(left) == 0 {
		return err
	}
	return exit.Refused.Errorf("%s are bare pods or running Jobs, and were left", words.Some(left)).WithHint("restart them yourself")
}

func (r *Run) holders(ctx context.Context, typed string) ([]Holder, error) {
	name, err := words.Choose("credential", typed, r.shape.Credentials())
	if err != nil {
		return nil, err
	}
	if err := r.sync(ctx); err != nil {
		return nil, err
	}
	// The state is narrowed to this credential, so that only its staleness counts.
	judged := checkpoint{Credentials: []string{name}}
	if r.state != nil && r.state.rotates(name) {
		judged = *r.state
		judged.Credentials, judged.Keys = []string{name}, nil
		if phases.IsKeyset(name) {
			judged.Keys = map[string]keyChange{name: r.state.Keys[name]}
		}
	}
	r.state = &judged
	if err := r.readSecrets(ctx); err != nil {
		return nil, err
	}
	fleet, err := r.survey(ctx, judged.Trust)
	if err != nil {
		return nil, err
	}
	var holders []Holder
	for _, machine := range fleet.Machines {
		if machine.Alive() && r.reaches(machine.Role) {
			holders = append(holders, Holder{Kind: "machine", Name: machine.ID, Group: machine.InstanceGroup, How: "read at boot", Stale: machine.Stale != ""})
		}
	}
	pods, err := r.podHolders(ctx, name)
	return slices.Concat(holders, pods), err
}

func (r *Run) podHolders(ctx context.Context, name string) ([]Holder, error) {
	tokenSecrets, err := r.tokenSecretRefs(ctx)
	var holders []Holder
	for _, pod := range r.running() {
		holder, mark := Holder{Kind: "pod", Name: pod.String(), Group: podSubject(pod, "").Group, pod: pod}, r.state.Marks.Tokens
		switch uses := usesOf(pod, tokenSecrets); {
		case name == phases.KubernetesCA && uses.rootCA:
			holder.How, mark = "ca.crt", r.state.Marks.RootCA
		case name == phases.ServiceAccount && uses.token:
			holder.How = "projected token"
		case name == phases.ServiceAccount && uses.tokenSecret:
			holder.How, mark = "token Secret", nil
		default:
			continue
		}
		// Before the mark there is nothing newer that a restart would get.
		holder.Stale = mark != nil && notAfter(pod.ScheduledAt, mark)
		holders = append(holders, holder)
	}
	return holders, err
}
