package credential

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	"rotator/internal/check"
	"rotator/internal/copies"
	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/trust"
	"rotator/pkg/phases"
)

const tokenLength = 32

// staticTokens are kOps' static tokens. They change at the very end, with no overlap, and
// matter to masters only where the API server is given a token file.
type staticTokens struct {
	*Scope
	written Cutoff
}

var staticTokensKind = kind{
	name: phases.Tokens,
	find: func(_ context.Context, s *Scope) []string {
		return only(phases.Tokens, len((&staticTokens{Scope: s}).entries()) > 0)
	},
	open: func(s *Scope, _ string) credential {
		return &staticTokens{Scope: s, written: Cutoff{Reason: oldSecretsAtBoot}}
	},
}

const oldSecretsAtBoot = "has the old tokens or encryption keys"

func (t *staticTokens) inTokenFile() bool { return t.cluster().Spec.KubeAPIServer.TokenAuthFile != "" }

func (t *staticTokens) describe() description {
	described := description{name: phases.Tokens, reach: phases.StaticTokens, note: "kOps' static tokens", revives: "the old values"}
	if t.inTokenFile() {
		described.reach |= phases.InTokenFile
	}
	return described
}

func (t *staticTokens) outages() []string {
	return only("Static tokens change with no overlap; `kops get secrets` has the new ones.", t.inTokenFile())
}

func (t *staticTokens) entries() []string {
	return slices.DeleteFunc(slices.Clone(t.Store.SecretNames), func(name string) bool { return !slices.Contains(kops.StaticTokens, name) })
}

func (t *staticTokens) archive(ctx context.Context, into *archive) error {
	for _, name := range t.entries() {
		old, err := t.cluster().Secret(ctx, name)
		if err != nil {
			return err
		}
		into.Tokens[name] = pair{append([]byte{}, old.Data...), []byte((rand.Text() + rand.Text())[:tokenLength])}
	}
	return nil
}

func (t *staticTokens) needsArchive() bool {
	return t.state().Emergency() || t.direction().Forward.Started(phases.Distrust)
}

// archivedToken is one token, the right way round.
type archivedToken struct {
	name               string
	outgoing, incoming []byte
}

func (t *staticTokens) archived() (tokens []archivedToken) {
	if t.kept == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(t.kept.Tokens)) {
		outgoing, incoming := t.kept.Tokens[name].sides(t.direction())
		tokens = append(tokens, archivedToken{name, outgoing, incoming})
	}
	return tokens
}

func (t *staticTokens) write(ctx context.Context, at phases.Trust) error {
	return t.eachChanged(at, func(token archivedToken) (store.Object, error) {
		return t.ensureSecret(ctx, token.name, token.incoming, nil)
	})
}

func (t *staticTokens) reread(ctx context.Context) error {
	return t.eachChanged(t.state().Trust, func(token archivedToken) (store.Object, error) { return t.cluster().Secret(ctx, token.name) })
}

// eachChanged visits the tokens that have their incoming value at a point of trust, and notes when they got it.
func (t *staticTokens) eachChanged(at phases.Trust, visit func(archivedToken) (store.Object, error)) error {
	if !trust.Settled(at) {
		return nil
	}
	for _, token := range t.archived() {
		live, err := visit(token)
		if err != nil {
			return err
		}
		t.noteWrite(&t.written, live)
	}
	return nil
}

func (t *staticTokens) cutoff(role kops.Role) Cutoff {
	if role.IsMaster() && t.inTokenFile() {
		return t.written
	}
	return Cutoff{}
}

// addTo takes the live tokens until the rotation has archived them.
func (t *staticTokens) addTo(ctx context.Context, search *copies.Search) error {
	if !t.inTokenFile() {
		return nil
	}
	for _, token := range t.archived() {
		search.StaticTokens = append(search.StaticTokens, copies.StaticToken{Name: token.name, Value: token.outgoing})
	}
	if t.kept != nil || t.direction().Back {
		return nil
	}
	for _, name := range kops.StaticTokens {
		live, err := t.cluster().Secret(ctx, name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		search.StaticTokens = append(search.StaticTokens, copies.StaticToken{Name: name, Value: live.Data})
	}
	return nil
}

func (t *staticTokens) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	row := report.Check{Credential: phases.Tokens}
	switch {
	case t.archiveLost(t):
		return []report.Check{notTried(row, check.Archive, t.archiveGone().Error())}, nil
	case t.kept == nil && !t.direction().Back:
		row.Verifier, row.Old, row.New, row.Detail = check.StateStore, report.Accepted, report.Unproven, "no token has been replaced yet"
		return []report.Check{row}, nil
	case t.kept == nil:
		return []report.Check{notTried(row, "masters", "no token was replaced")}, nil
	case !t.inTokenFile():
		return t.proveInStore(ctx, row)
	}
	// A live token goes only to a server that a trusted CA vouches for.
	ca := t.clusterCA().keys()
	try := func(token []byte) []probe.Server {
		return w.present(ctx, probe.Request{Bearer: string(token), Roots: ca.Select(ca.TrustedIDs())})
	}
	var checks []report.Check
	for _, token := range t.archived() {
		row.OldKey = token.name
		checks = append(checks, compare(row, check.APIServer, try(token.outgoing), try(token.incoming))...)
	}
	return checks, nil
}

// proveInStore is for a cluster whose API servers accept none of them.
func (t *staticTokens) proveInStore(ctx context.Context, row report.Check) ([]report.Check, error) {
	row = notTried(row, "masters", "no token file is in use")
	for _, token := range t.archived() {
		live, err := t.cluster().Secret(ctx, token.name)
		if err != nil {
			return nil, err
		}
		if bytes.Equal(live.Data, token.outgoing) {
			row.Verifier, row.Old, row.Detail = check.StateStore, report.Accepted, "the kOps secret "+token.name+" has its outgoing value"
			break
		}
	}
	return []report.Check{row}, nil
}
