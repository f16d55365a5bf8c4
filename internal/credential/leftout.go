package credential

import (
	"slices"
	"strings"

	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// NotChosen lists what could be rotated and is not.
func (s *Set) NotChosen() (subjects []report.Subject) {
	for _, offer := range s.Offers {
		// Every machine is replaced for the cluster's CA, and so gets new certificates.
		renewed := offer.Name == phases.LeafCerts && s.state().Rotates(phases.KubernetesCA)
		if offer.Gone || renewed || s.state().Rotates(offer.Name) {
			continue
		}
		reason := "not chosen"
		if offer.OptIn {
			reason += "; " + wayToAsk(offer) + " adds it"
		}
		subjects = append(subjects, report.Subject{Name: offer.Name, Reason: reason})
	}
	return append(subjects, s.etcdKeysLeft()...)
}

func wayToAsk(offer intent.Offer) string {
	if offer.Flag != "" {
		return "--" + offer.Flag + " FILE"
	}
	return "--also " + offer.Name
}

// OnlyWhenAsked lists what the cluster has, and a rotation leaves out unless it is told otherwise.
func (s *Set) OnlyWhenAsked() (subjects []report.Subject) {
	for _, offer := range s.Offers {
		if offer.OptIn && !offer.Gone {
			subjects = append(subjects, report.Subject{Name: offer.Name, Reason: "only with " + wayToAsk(offer)})
		}
	}
	return subjects
}

// recommend names those to an emergency that has yet to begin. It is no finding, for --strict would refuse earlier scripts.
func (s *Set) recommend() {
	var ways []string
	for _, offer := range s.Offers {
		if offer.OptIn && !offer.Gone && !s.state().Rotates(offer.Name) {
			ways = append(ways, wayToAsk(offer))
		}
	}
	if len(ways) > 0 && s.state().Emergency() && (s.Course.Kind == intent.Starting || s.Course.Kind == intent.Turning) {
		s.Course.Note("An intruder may hold more than this replaces. It is best to add: %s.", strings.Join(ways, ", "))
	}
}

// NeverRotated lists what no rotation replaces in this cluster.
func (s *Set) NeverRotated() (subjects []report.Subject) {
	add := func(name, reason string) { subjects = append(subjects, report.Subject{Name: name, Reason: reason}) }
	for _, name := range s.Store.KeysetNames {
		if name == "discovery-ca" {
			add(name, "its key is part of the token issuer's URL")
		} else if !phases.IsKeyset(name) {
			add(name, "a keyset that kOps no longer uses, or that rotator does not know")
		}
	}
	if s.cluster().Spec.EncryptionConfig && !slices.Contains(s.Available(), phases.EncryptionKey) {
		add(kops.EncryptionSecret, "it writes with no key of its own; a KMS key is rotated in KMS")
	}
	for _, k := range kinds {
		if k.absent != nil && !slices.Contains(s.Available(), k.name) {
			subjects = append(subjects, k.absent(s.Scope)...)
		}
	}
	return subjects
}
