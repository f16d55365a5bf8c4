package rotation

import (
	"context"
	"maps"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

// publisherPatience is how long the controller manager may pause between two bundles that no pod reads.
const publisherPatience = 30 * time.Second

func (r *Run) awaitRootCA(ctx context.Context) error {
	fewest, giveUpAt := 0, time.Time{}
	err := r.until(ctx, func(ctx context.Context) (wait.State, error) {
		read, unread, err := r.lackingRootCA(ctx)
		if err != nil {
			return wait.State{}, err
		}
		if len(read) > 0 {
			giveUpAt = time.Time{}
			r.journal.edit(func(state *checkpoint) { state.Marks.RootCA = nil })
			return wait.State{
				For:  "the CA to reach " + read[0].Name,
				Hint: "check that it is not immutable, that no quota or webhook refuses it, and that the leading kube-controller-manager runs on a new master",
			}, nil
		}
		// A pod may come at any moment, so these are waited for too, as long as the publisher gets on.
		if giveUpAt.IsZero() || len(unread) < fewest {
			fewest, giveUpAt = len(unread), time.Now().Add(publisherPatience)
		}
		if len(unread) > 0 && r.state.Marks.RootCA == nil && time.Now().Before(giveUpAt) {
			return wait.State{For: "the CA to reach " + unread[0].Name, Advanced: true}, nil
		}
		r.warn(warning("root-ca-unpublished", "", "these keep the outgoing CA, and no pod reads them now").about(unread))
		return wait.State{}, nil
	})
	if err != nil {
		return err
	}
	return r.mark(ctx, rootCAMark)
}

// lackingRootCA lists the bundles without the incoming CA: those that pods read, and the others.
func (r *Run) lackingRootCA(ctx context.Context) (read, unread []report.Subject, err error) {
	bundles, err := r.edges.Kube.RootCAs(ctx)
	if err != nil {
		return nil, nil, err
	}
	secrets, err := r.edges.Kube.TokenSecrets(ctx)
	if err != nil {
		return nil, nil, err
	}
	keyset, to := r.keysets[phases.KubernetesCA], r.state.swap(phases.KubernetesCA).to
	note := func(name string, bundle []byte, isRead bool) {
		switch subject := (report.Subject{Name: name, Reason: "lacks the incoming CA"}); {
		case slices.Contains(keyset.IDsIn(bundle), to):
		case isRead:
			read = append(read, subject)
		default:
			unread = append(unread, subject)
		}
	}
	readers, mounted := r.rootCAReaders(), r.mountedSecrets()
	for _, namespace := range slices.Sorted(maps.Keys(bundles)) {
		// Where there is none, no pod can start with the wrong one.
		if bundles[namespace] != nil || readers[namespace] {
			note(kube.RootCAIn(namespace).String(), bundles[namespace], readers[namespace])
		}
	}
	for _, secret := range secrets {
		if secret.Token != "" {
			note("the Secret "+secret.String(), secret.CA, mounted[secret.Ref])
		}
	}
	return read, unread, nil
}

// rootCAReaders has the namespaces with a running pod that reads kube-root-ca.crt.
func (r *Run) rootCAReaders() map[string]bool {
	readers := map[string]bool{}
	for _, pod := range r.edges.Kube.Pods() {
		if pod.ReadsRootCA && (pod.Ready || pod.Started) {
			readers[pod.Namespace] = true
		}
	}
	return readers
}
