package rotation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rotator/internal/copies"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/store"
	"rotator/internal/words"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// copies finds outgoing credentials that someone put where no rotation reaches.
// Before promotion only a lone copy of the CA matters; before distrust, all do.
func (r *Run) copies(ctx context.Context, _ roll.Fleet, trust phases.Trust) ([]finding, error) {
	if trust == phases.Promoted || trust == phases.Staged && !r.state.rotates(phases.KubernetesCA) {
		return nil, nil
	}
	search, err := r.searchForCopies(ctx)
	if err != nil || len(search.Changes)+len(search.StaticTokens) == 0 {
		return nil, err
	}
	graceful := r.state.Strategy == phases.Graceful
	beforePromotion := trust == phases.Staged || graceful && !r.state.started(phases.Promote)
	var atPromotion, atDistrust []report.Subject
	seen := map[report.Subject]bool{} // a workload's pods repeat its template
	note := func(subjects *[]report.Subject, value kube.Value, what string) {
		name := fmt.Sprintf("%s %s", value.Kind, strings.TrimPrefix(value.Ref.String(), "/"))
		if subject := (report.Subject{Name: name, Reason: value.Field + " has " + what}); !seen[subject] {
			seen[subject], *subjects = true, append(*subjects, subject)
		}
	}
	err = r.edges.Kube.Values(ctx, func(value kube.Value) {
		found := search.In(value.Data)
		// A CA bundle verifies a webhook, whose certificate stays at promotion.
		if i := slices.Index(found.LoneCAs, phases.KubernetesCA); i >= 0 && beforePromotion && !value.CABundle {
			note(&atPromotion, value, "the outgoing "+phases.KubernetesCA+" alone")
			found.LoneCAs = slices.Delete(found.LoneCAs, i, i+1)
		}
		switch {
		case trust == phases.Staged:
		case len(found.LoneCAs) > 0:
			note(&atDistrust, value, "the outgoing "+found.LoneCAs[0]+" alone")
		case found.Credential != "":
			note(&atDistrust, value, found.Credential)
		}
	})
	distrust := phases.Distrust
	if !graceful {
		distrust = phases.Masters
	}
	return slices.Concat(
		r.copied(phases.Promote, "add the new CA to them (`rotator kubeconfig` has the bundle)", atPromotion),
		r.copied(distrust, "replace them", atDistrust),
	), err
}

func (r *Run) copied(phase phases.Name, hint string, subjects []report.Subject) []finding {
	return blocker("copied-credential", hint+", or pass --abandon-copies", "%s would stop working", words.Count(len(subjects), "copied credential")).
		in(phase).unless(r.options.Overrides.AbandonCopies).about(subjects)
}

func (r *Run) searchForCopies(ctx context.Context) (*copies.Search, error) {
	search := &copies.Search{}
	for _, name := range r.state.keysetNames() {
		s := r.state.swap(name)
		search.Changes = append(search.Changes, copies.Change{
			Outgoing: pki.Keyset{Name: name, Keys: r.keysets[name].Select(s.drop)}, Incoming: r.key(name, s.to), SignsTokens: name == phases.ServiceAccount,
		})
	}
	var err error
	search.StaticTokens, err = r.outgoingStaticTokens(ctx)
	return search, err
}

// outgoingStaticTokens are the live ones until the rotation has archived them.
func (r *Run) outgoingStaticTokens(ctx context.Context) ([]copies.StaticToken, error) {
	if !r.shape.TokenAuthFile || !r.state.rotates(phases.Tokens) {
		return nil, nil
	}
	if err := r.readArchive(ctx); err != nil {
		return nil, err
	}
	var tokens []copies.StaticToken
	switch {
	case r.archive != nil:
		for _, name := range slices.Sorted(maps.Keys(r.archive.Tokens)) {
			outgoing, _ := r.staticTokens(r.archive.Tokens[name])
			tokens = append(tokens, copies.StaticToken{Name: name, Value: outgoing})
		}
	case r.state.Rollback == nil:
		for _, name := range kops.StaticTokens {
			live, err := r.edges.Cluster.Secret(ctx, name)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
			tokens = append(tokens, copies.StaticToken{Name: name, Value: live.Data})
		}
	}
	return tokens, nil
}

func (r *Run) staticTokens(token archivedToken) (outgoing, incoming []byte) {
	if r.state.Rollback != nil {
		return token.New, token.Old
	}
	return token.Old, token.New
}
