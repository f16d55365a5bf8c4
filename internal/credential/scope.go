package credential

import (
	"bytes"
	"context"
	"errors"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/probe"
	"rotator/internal/progress"
	"rotator/internal/store"
	"rotator/internal/trust"
	"rotator/pkg/pki"
)

// Kubernetes is what credentials ask of the API.
type Kubernetes interface {
	kube.AddonReader
	kube.AddonWriter
	UseIdentity(kube.Identity)
	RootCAs(ctx context.Context) (map[string][]byte, error)
	TokenSecrets(ctx context.Context) ([]kube.TokenSecret, error)
	Aggregation(ctx context.Context) (kube.Aggregation, error)
	SetAggregation(ctx context.Context, aggregation kube.Aggregation) error
	STSAudience(ctx context.Context, account kube.Ref) (string, error)
	TryRewrite(ctx context.Context, resources []string, limit time.Duration) (kube.RewriteTrial, error)
	Rewrite(ctx context.Context, resources []string) (int, error)
	Shelves(ctx context.Context, patterns []string) ([]kube.Shelf, error)
	CanTakeEtcdKeys(ctx context.Context, instanceID string) error
	TakeEtcdKeys(ctx context.Context, instanceID string, hold time.Duration) error
	KubeletClients(ctx context.Context, accounts []kube.Ref) (map[kube.Ref]bool, error)
	Values(ctx context.Context, visit func(kube.Value)) error
}

// Journal is what credentials ask of the checkpoint.
type Journal interface {
	State() *checkpoint.State
	Save(context.Context, func(*checkpoint.State)) error
	Leased() bool
}

// Scope is all that a credential works with. Every write through it is fenced.
type Scope struct {
	observe.Picture
	Journal  Journal
	Kube     Kubernetes
	Prober   *probe.Prober
	STS      probe.STS
	NewKey   func(keyset, id string) (pki.Key, error)
	Progress progress.Reporter
	// Course is nil while the credentials are being found.
	Course *intent.Course

	kept *archive // nil until it has been read
	// keepsEtcdKeys has the masters off which this run could not take them.
	keepsEtcdKeys map[string]bool
}

func (s *Scope) state() *checkpoint.State   { return s.Journal.State() }
func (s *Scope) direction() trust.Direction { return trust.DirectionOf(s.state()) }
func (s *Scope) cluster() *kops.Cluster     { return s.Store.Cluster }

// namesAreFixed is false in the dry run of a start or an escalation: the real
// run will pick other IDs for the new keys, and another name for the archive.
func (s *Scope) namesAreFixed() bool {
	picksNames := s.Course.Kind == intent.Starting || s.Course.Kind == intent.Turning && !s.direction().Back
	return !picksNames || s.Journal.Leased()
}

// ensureSecret gives a kOps secret a value, unless it has it or mayReplace objects. It returns the secret as it then is.
func (s *Scope) ensureSecret(ctx context.Context, name string, value []byte, mayReplace func(live []byte) error) (store.Object, error) {
	live, err := s.cluster().Secret(ctx, name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return live, err
	}
	if bytes.Equal(live.Data, value) {
		return live, nil
	}
	if mayReplace != nil {
		if err := mayReplace(live.Data); err != nil {
			return live, err
		}
	}
	if err := s.cluster().WriteSecret(ctx, name, value, live.Version); err != nil {
		return live, err
	}
	s.Progress.Info("wrote the kOps secret " + name)
	return s.cluster().Secret(ctx, name)
}

// noteWrite moves a cutoff to a secret's last write, if this rotation made that.
func (s *Scope) noteWrite(cutoff *Cutoff, secret store.Object) {
	if at := secret.ModifiedAt; !at.Before(s.state().Since) && at.After(cutoff.At) {
		cutoff.At, cutoff.SeenAt = at, time.Now()
	}
}
