package handout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/copies"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// Cluster is what Outside reads of Kubernetes. Its cache must be in sync.
type Cluster interface {
	Pods() []kube.Pod
	TokenSecrets(ctx context.Context) ([]kube.TokenSecret, error)
	Values(ctx context.Context, visit func(kube.Value)) error
}

// Outside finds the holders of one credential that a rotation leaves to the operator.
// They are stale if the latest rotation breaks them, or broke them, and current if only a later one would.
type Outside struct {
	Credential string
	Rotation   Rotation
	// Keysets holds kubernetes-ca, service-account and the credential, if that is a keyset.
	Keysets      map[string]pki.Keyset
	StaticTokens []copies.StaticToken // the live ones, if they are the credential
	Records      []Record
	Now          time.Time
}

// Find lists the token Secrets that are used from outside, the copies and the recorded kubeconfigs.
func (o Outside) Find(ctx context.Context, cluster Cluster) ([]report.Consumer, error) {
	var holders []report.Consumer
	if phases.ReachOf(o.Credential).Any(phases.PodTokens) {
		secrets, err := cluster.TokenSecrets(ctx)
		if err != nil {
			return nil, err
		}
		holders = o.tokenSecrets(secrets, cluster.Pods())
	}
	copied, err := o.copies(ctx, cluster)
	return slices.Concat(holders, copied, o.kubeconfigs()), err
}

// UsedFromOutside picks the token Secrets that an API server has seen in use, and that no pod mounts.
// A pod that waits for a node counts, since its like will soon run.
func UsedFromOutside(secrets []kube.TokenSecret, pods []kube.Pod) []kube.TokenSecret {
	mounted := map[kube.Ref]bool{}
	for _, pod := range pods {
		for _, name := range pod.Secrets {
			if !pod.Finished {
				mounted[kube.Ref{Namespace: pod.Namespace, Name: name}] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(secrets), func(secret kube.TokenSecret) bool { return secret.LastUsed == "" || mounted[secret.Ref] })
}

func (o Outside) tokenSecrets(secrets []kube.TokenSecret, pods []kube.Pod) (holders []report.Consumer) {
	for _, secret := range UsedFromOutside(secrets, pods) {
		holder := holding("Secret", secret.String(), "token, from outside", "last used on "+secret.LastUsed+", and no pod mounts it")
		if signer, _, known := o.Keysets[o.Credential].TokenSigner(secret.Token); known && o.Rotation.Drops(o.Credential, signer.ID) {
			holder = o.endedBy(o.Rotation.Revocation(), holder)
		}
		holders = append(holders, holder)
	}
	return holders
}

func (o Outside) copies(ctx context.Context, cluster Cluster) (holders []report.Consumer, err error) {
	outgoing, staying := o.searches()
	if len(outgoing.Changes)+len(outgoing.StaticTokens)+len(staying.Changes)+len(staying.StaticTokens) == 0 {
		return nil, nil
	}
	seen := map[[3]string]bool{} // a workload's pods repeat its template
	err = cluster.Values(ctx, func(value kube.Value) {
		name := strings.TrimPrefix(value.Ref.String(), "/")
		holder := holding(value.Kind, name, "copy", "")
		holder.Uses[0].Key = value.Field
		switch found := outgoing.In(value.Data); {
		case len(found.LoneCAs) > 0:
			holder.Detail = "the outgoing " + o.Credential + " alone"
			// A CA bundle verifies a webhook, whose certificate stays at promotion.
			if phases.ReachOf(o.Credential).Any(phases.PodCA) && !value.CABundle {
				holder = o.endedBy(o.Rotation.NeedsCA(), holder)
			} else {
				holder = o.endedBy(o.Rotation.Cutoff(), holder)
			}
		case found.Credential != "":
			holder.Detail = found.Credential
			holder = o.endedBy(o.Rotation.Cutoff(), holder)
		default:
			holder.Detail = o.describeStaying(staying.In(value.Data))
		}
		if key := [3]string{value.Kind, name, value.Field}; holder.Detail != "" && !seen[key] {
			seen[key], holders = true, append(holders, holder)
		}
	})
	slices.SortStableFunc(holders, func(a, b report.Consumer) int { return strings.Compare(a.Kind+"/"+a.Name, b.Kind+"/"+b.Name) })
	return holders, err
}

// describeStaying rewords a search's finding, which takes whatever it looks for as outgoing.
func (o Outside) describeStaying(found copies.Found) string {
	if found.Credential == "" && len(found.LoneCAs) > 0 {
		return "the certificate of " + o.Credential
	}
	return strings.Replace(found.Credential, "the outgoing ", "the present ", 1)
}

// searches look for what the latest rotation drops, and for what it leaves trusted.
func (o Outside) searches() (outgoing, staying *copies.Search) {
	outgoing, staying = &copies.Search{}, &copies.Search{}
	if o.Rotation.Rotates(phases.Reaching(phases.StaticTokens)) && o.Rotation.Started[o.Rotation.Cutoff()].IsZero() && o.Rotation.Strategy == phases.Graceful {
		outgoing.StaticTokens = o.StaticTokens
	} else {
		staying.StaticTokens = o.StaticTokens
	}
	keyset, swap := o.Keysets[o.Credential], o.Rotation.Keys[o.Credential]
	add := func(search *copies.Search, ids []string, incoming pki.Key) {
		if keys := keyset.Select(ids); len(keys) > 0 {
			search.Changes = []copies.Change{{
				Outgoing: pki.Keyset{Name: o.Credential, Keys: keys}, Incoming: incoming, SignsTokens: phases.ReachOf(o.Credential).Any(phases.PodTokens),
			}}
		}
	}
	incoming, _ := keyset.Key(swap.Incoming)
	add(outgoing, swap.Outgoing, incoming)
	add(staying, slices.DeleteFunc(keyset.TrustedIDs(), func(id string) bool { return slices.Contains(swap.Outgoing, id) }), pki.Key{})
	return outgoing, staying
}

// kubeconfigs all hold kubernetes-ca, whatever signed their credential.
func (o Outside) kubeconfigs() (holders []report.Consumer) {
	for _, record := range o.Records {
		standing := Standing(record, o.Keysets[record.Keyset], o.Rotation, o.Now)
		if standing.State != report.Valid || o.Credential != record.Keyset && !phases.ReachOf(o.Credential).Any(phases.PodCA) {
			continue
		}
		via := "certificate"
		if phases.ReachOf(record.Keyset).Any(phases.PodTokens) {
			via = "token"
		}
		holder := holding("kubeconfig", record.User, via, fmt.Sprintf("issued by %s, until %s", record.IssuedBy, Moment(record.ExpiresAt)))
		holder.Group = strings.Join(record.Groups, ", ")
		if standing.BreaksAt != "" {
			holder = o.endedBy(phases.Name(standing.BreaksAt), holder)
		}
		holders = append(holders, holder)
	}
	return holders
}

func holding(kind, name, via, detail string) report.Consumer {
	return report.Consumer{Kind: kind, Name: name, Uses: []report.Use{{Via: via}}, State: report.Current, Detail: detail}
}

func (o Outside) endedBy(phase phases.Name, holder report.Consumer) report.Consumer {
	verb := "breaks"
	if o.Rotation.Passed(phase) {
		verb = "broke"
	}
	holder.State, holder.Detail = report.Stale, fmt.Sprintf("%s at %s: %s", verb, phase, holder.Detail)
	return holder
}
