package model

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"rotator/internal/kube"
)

var errNoAPIServer = errors.New("no API server answers and accepts this certificate")

// client is a process's kube.Cluster.
type client struct {
	*process
	*kube.Index
}

// tell passes a change to every cache that follows the API.
func (w *world) tell(change func(*kube.Index)) {
	for _, p := range w.processes {
		if p.watching && p.reachesAPI {
			change(&p.cache)
		}
	}
}

// reconnect lists again once an API server answers that the process trusts and that accepts it.
func (p *process) reconnect() {
	reachedBefore := p.reachesAPI
	p.reachesAPI = slices.ContainsFunc(p.world.masters, func(id int) bool {
		return p.identity.agrees(&p.world.machines[id].credentials, kubernetesCA)
	})
	if p.watching && p.reachesAPI && !reachedBefore {
		p.list()
	}
}

func (p *process) list() {
	var nodes []kube.Node
	var pods []kube.Pod
	for _, m := range p.world.machines {
		if m.node.Name != "" {
			nodes = append(nodes, m.node)
		}
	}
	for _, pod := range p.world.pods {
		if pod != nil {
			pods = append(pods, pod.Pod)
		}
	}
	p.cache.ReplaceNodes(nodes)
	p.cache.ReplacePods(pods)
	for _, load := range p.world.workloads {
		load.describeTo(&p.cache)
	}
}

func (c client) UseIdentity(identity kube.Identity) {
	c.world.with(func() {
		c.identity[kubernetesCA] = holding{trusts: rootsOf(identity.Roots)}
		if identity.Signer.CanSign() {
			c.identity[kubernetesCA].signs = pool().bySubject[kubernetesCA][string(identity.Signer.Certificate.RawSubject)]
		}
		c.reconnect()
	})
}

func (c client) request(ctx context.Context, verb, subject string, effect effect, handle func(*world) error) error {
	return c.do(ctx, call{kubernetes, verb, subject, effect}, func(w *world) error {
		if !c.reachesAPI {
			return errNoAPIServer
		}
		if verb == w.sickness.refusedWrite {
			return errDeniedByPolicy
		}
		return handle(w)
	})
}

func ask[T any](ctx context.Context, c client, verb string, read func(*world) T) (answer T, err error) {
	err = c.request(ctx, verb, "", reads, func(w *world) error {
		answer = read(w)
		return nil
	})
	return unless(err, answer)
}

func (c client) change(ctx context.Context, verb, subject string, write func(*world)) error {
	return c.request(ctx, verb, subject, writes, func(w *world) error {
		write(w)
		return nil
	})
}

func (c client) Sync(ctx context.Context) error {
	return c.request(ctx, "Sync", "", reads, func(*world) error {
		c.watching = true
		c.list()
		return nil
	})
}

func (c client) Now(ctx context.Context) (time.Time, error) {
	return ask(ctx, c, "Now", (*world).apiTime)
}

func (c client) LivePodsOn(ctx context.Context, node string) ([]kube.Pod, error) {
	return ask(ctx, c, "LivePodsOn", func(w *world) (pods []kube.Pod) {
		for _, id := range w.machineNamed(node).pods {
			pods = append(pods, w.pods[id].Pod)
		}
		return pods
	})
}

func (w *world) podOf(seen kube.Pod) *pod { return w.pods[must(strconv.Atoi(seen.UID))] }

func (c client) CanEvict(ctx context.Context, seen kube.Pod) error {
	return c.request(ctx, "CanEvict", seen.Name, reads, func(w *world) error {
		if w.sickness.refusedWrite == "Evict" {
			return errDeniedByPolicy
		}
		if p := w.podOf(seen); p != nil && !w.budgetAllows(p) {
			return kube.ErrBudget
		}
		return nil
	})
}

func (c client) Rehearse(ctx context.Context, write kube.Rehearsal) error {
	verbs := map[kube.Write]string{kube.Cordoning: "MarkNode", kube.Reissuing: "ReissueToken", kube.Sampling: "SampleToken", kube.Pruning: "SetAggregation", kube.HoldingDrift: "HoldDrift", kube.DeletingPod: "DeletePod", kube.DeletingNode: "DeleteNode"}
	return c.request(ctx, "Rehearse", write.Name, reads, func(w *world) error {
		if refused := w.sickness.refusedWrite; refused != "" && verbs[write.Write] == refused {
			return errDeniedByPolicy
		}
		return nil
	})
}

func (w *world) nodesWith(matches func(*pod) bool) (names []string) {
	for _, m := range w.machines {
		if slices.ContainsFunc(m.pods, func(id int) bool { return matches(w.pods[id]) }) {
			names = append(names, m.node.Name)
		}
	}
	return names
}

func (c client) HeldNodes(ctx context.Context) ([]string, error) {
	return ask(ctx, c, "HeldNodes", func(w *world) []string { return w.nodesWith(func(p *pod) bool { return !w.budgetAllows(p) }) })
}

func (c client) CriticalNodes(ctx context.Context) ([]string, error) {
	return ask(ctx, c, "CriticalNodes", func(w *world) []string {
		return w.nodesWith(func(p *pod) bool { return w.workloads[p.workload].critical })
	})
}

func (c client) RootCAs(ctx context.Context) (map[string][]byte, error) {
	return ask(ctx, c, "RootCAs", func(w *world) map[string][]byte {
		bundles := map[string][]byte{}
		for i, namespace := range namespaces {
			bundles[namespace] = bundle(kubernetesCA, w.rootCAs[i])
		}
		return bundles
	})
}

func (s *tokenSecret) object() kube.TokenSecret {
	object := kube.TokenSecret{Ref: s.Ref, CA: bundle(kubernetesCA, s.rootCAs), LastUsed: s.lastUsed}
	if s.token != 0 {
		object.Token = keyOf(serviceAccount, s.token).token(s.Namespace + ":" + s.Name)
	}
	return object
}

func (c client) TokenSecrets(ctx context.Context) ([]kube.TokenSecret, error) {
	return ask(ctx, c, "TokenSecrets", func(w *world) (secrets []kube.TokenSecret) {
		for _, secret := range w.secrets {
			secrets = append(secrets, secret.object())
		}
		return secrets
	})
}

func (c client) TokenSecret(ctx context.Context, ref kube.Ref) (kube.TokenSecret, bool, error) {
	object, err := ask(ctx, c, "TokenSecret", func(w *world) (object kube.TokenSecret) {
		if secret := w.secret(ref); secret != nil {
			object = secret.object()
		}
		return object
	})
	return object, object.Name != "", err
}

func (c client) Aggregation(ctx context.Context) (kube.Aggregation, error) {
	return ask(ctx, c, "Aggregation", func(w *world) kube.Aggregation {
		return kube.Aggregation{
			ClientCAs: bundle(kubernetesCA, w.aggregation.clients), RequestHeaderCAs: bundle(aggregatorCA, w.aggregation.requestHeaders),
			Version: strconv.Itoa(w.aggregation.version),
		}
	})
}

func (c client) Values(ctx context.Context, visit func(kube.Value)) error {
	values, err := ask(ctx, c, "Values", func(w *world) []kube.Value { return slices.Clone(w.copies) })
	for _, value := range values {
		visit(value)
	}
	return err
}

func (c client) NodePoolUserData(ctx context.Context) (map[string][]byte, error) {
	return ask(ctx, c, "NodePoolUserData", func(w *world) map[string][]byte {
		pools := map[string][]byte{}
		for _, g := range w.groups {
			if g.karpenter {
				pools[g.name] = g.latest().data
			}
		}
		return pools
	})
}
