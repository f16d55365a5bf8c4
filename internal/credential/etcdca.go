package credential

import (
	"context"
	"slices"
	"strings"

	"rotator/internal/finding"
	"rotator/pkg/phases"
)

// etcdCA is one of the CAs for etcd's clients, its peers and its managers. Only masters hold
// them, but for that of Cilium's clients.
type etcdCA struct{ keyset }

var etcdCAKind = kind{
	owns: isEtcdCA,
	find: func(_ context.Context, s *Scope) []string {
		return slices.DeleteFunc(slices.Clone(s.Store.KeysetNames), func(name string) bool { return !isEtcdCA(name) })
	},
	open: func(s *Scope, name string) credential { return etcdCA{keyset{Scope: s, name: name}} },
}

var usualEtcdCAs = []string{
	"etcd-clients-ca", "etcd-clients-ca-cilium", "etcd-manager-ca-events", "etcd-manager-ca-main", "etcd-peers-ca-events", "etcd-peers-ca-main",
}

func isEtcdCA(name string) bool { return strings.HasPrefix(name, "etcd-") && phases.IsKeyset(name) }

// CheckMasterRoll says what cannot be seen between two masters, whichever credentials they are replaced for.
func (s *Scope) CheckMasterRoll() []finding.Finding {
	if !slices.Contains(s.Store.KeysetNames, "etcd-peers-ca-cilium") || !s.Course.Selected().Does(phases.ReplaceMasters) {
		return nil
	}
	return finding.Warning("cilium-etcd-unproven", "--master-interval gives each member time to rejoin",
		"unproven: the health of Cilium's etcd between two masters, because no API server talks to it").Alone()
}
