package credential

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"

	"rotator/internal/check"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// legacyCAName is the common name of kubernetes-ca in clusters from before kOps 1.22.
const legacyCAName = "kubernetes"

// caSorter decides about the CAs in one bundle of extension-apiserver-authentication.
type caSorter struct {
	keyset    pki.Keyset
	outgoing  []string // what this rotation distrusts
	emergency bool
	ownFile   bool // API servers read a client CA file of the operator's
}

// sort names the CAs that must go, and those that the keyset does not know and that stay.
func (s caSorter) sort(bundle []byte) (old, strangers []string) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		id := s.keyset.IDsIn(pem.EncodeToMemory(block))[0]
		switch key, known := s.keyset.Key(id); {
		case known && key.Trusted() && !slices.Contains(s.outgoing, id):
		// In an emergency an intruder may have added it. An API server adds back whatever it does trust.
		case known, !s.ownFile && (s.emergency || s.namedAfterKeyset(block)), s.isBridge(block):
			old = append(old, id)
		default:
			strangers = append(strangers, id)
		}
	}
	return old, strangers
}

func (s caSorter) isBridge(block *pem.Block) bool {
	certificate, err := x509.ParseCertificate(block.Bytes)
	return err == nil && s.keyset.IsBridge(certificate)
}

// namedAfterKeyset recognizes a key that was deleted from the keyset.
func (s caSorter) namedAfterKeyset(block *pem.Block) bool {
	certificate, err := x509.ParseCertificate(block.Bytes)
	return err == nil && slices.Contains([]string{s.keyset.Name, legacyCAName}, certificate.Subject.CommonName)
}

// sorterFor has no answer for a keyset that could not be read, to which every CA would be a stranger.
func (s *Scope) sorterFor(name string) (sorter caSorter, read bool) {
	sorter.keyset, read = s.Store.Keysets[name]
	sorter.emergency = s.state().Emergency() && s.Course.Plan.Does(phases.PruneAggregation)
	sorter.ownFile = name == phases.KubernetesCA && s.cluster().Spec.KubeAPIServer.ClientCAFile != ""
	if s.state().Rotates(name) {
		sorter.outgoing = keyset{Scope: s, name: name}.swap().Outgoing
	}
	return sorter, read
}

// PruneAggregation edits a ConfigMap to which API servers only ever add CAs.
func (s *Scope) PruneAggregation(ctx context.Context) error {
	aggregation, err := s.Kube.Aggregation(ctx)
	if err != nil {
		return err
	}
	pruned := false
	for name, bundle := range aggregationBundles(&aggregation) {
		sorter, read := s.sorterFor(name)
		if old, _ := sorter.sort(*bundle); read && len(old) > 0 {
			*bundle, pruned = sorter.keyset.Without(*bundle, old), true
		}
	}
	if !pruned {
		return nil
	}
	return s.Kube.SetAggregation(ctx, aggregation)
}

// proveAggregation adds a check for each CA there that is neither trusted nor one of this rotation's, which have their own.
func (s *Scope) proveAggregation(ctx context.Context) []report.Check {
	aggregation, err := s.Kube.Aggregation(ctx)
	if err != nil {
		return nil // the checks of this rotation's keys say so
	}
	var checks []report.Check
	bundles := aggregationBundles(&aggregation)
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		sorter, read := s.sorterFor(name)
		if !read {
			checks = append(checks, notTried(report.Check{Credential: name}, check.Aggregation, "its keyset could not be read"))
			continue
		}
		old, strangers := sorter.sort(*bundles[name])
		for _, id := range slices.DeleteFunc(old, func(id string) bool { return slices.Contains(sorter.outgoing, id) }) {
			row := listing(report.Check{Credential: name, OldKey: id}, check.Aggregation, sorter.keyset.IDsIn(*bundles[name]), nil, id, sorter.keyset.PrimaryID)
			row.Detail = "it has a CA that the keyset does not trust"
			checks = append(checks, row)
		}
		for _, id := range strangers {
			checks = append(checks, notTried(report.Check{Credential: name, OldKey: id}, check.Aggregation, "it has a CA that is not kOps', which rotator leaves alone"))
		}
	}
	return checks
}

func aggregationBundles(aggregation *kube.Aggregation) map[string]*[]byte {
	return map[string]*[]byte{phases.KubernetesCA: &aggregation.ClientCAs, phases.AggregatorCA: &aggregation.RequestHeaderCAs}
}

// proveAggregated looks for the row's key among the CAs that aggregated API servers accept.
func (k keyset) proveAggregated(ctx context.Context, row report.Check) report.Check {
	aggregation, err := k.Kube.Aggregation(ctx)
	return listing(row, check.Aggregation, k.keys().IDsIn(*aggregationBundles(&aggregation)[k.name]), err, row.OldKey, k.incoming().ID)
}
