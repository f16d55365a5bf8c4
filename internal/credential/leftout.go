package credential

import (
	"slices"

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
		if offer.Flag != "" {
			reason += "; --" + offer.Flag + " FILE replaces it"
		} else if offer.OptIn {
			reason += "; --also " + offer.Name + " adds it"
		}
		subjects = append(subjects, report.Subject{Name: offer.Name, Reason: reason})
	}
	return append(subjects, s.etcdKeysLeft()...)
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
	for _, name := range []string{"ciliumpassword", "dockerconfig"} {
		if slices.Contains(s.Store.SecretNames, name) {
			add(name, "you supplied it; replace it with `kops create secret --force`")
		}
	}
	add("the SSH key", "you supplied it; replace it with `kops create sshpublickey`")
	add("add-on CAs", "the Secrets kube-system/<addon>-ca are not in kOps' keystore")
	return subjects
}
