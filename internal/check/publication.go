package check

import (
	"maps"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
)

// Outdated closes a gate on the places from which a new pod would still get an outgoing credential.
func Outdated(places []report.Subject) []finding.Finding {
	return finding.Blocker("stale-publication", "check kube-controller-manager", "Kubernetes still hands out what is outdated").Mendable().About(places)
}

// BundlesLacking lists the bundles without the incoming CA: those that pods read, and the others.
func BundlesLacking(pods observe.Cached, rootCAs map[string][]byte, secrets []kube.TokenSecret, hasIncoming func(bundle []byte) bool) (read, unread []report.Subject) {
	note := func(name string, bundle []byte, isRead bool) {
		switch subject := (report.Subject{Name: name, Reason: "lacks the incoming CA"}); {
		case hasIncoming(bundle):
		case isRead:
			read = append(read, subject)
		default:
			unread = append(unread, subject)
		}
	}
	readers, mounted := pods.RootCAReaders(), pods.MountedSecrets()
	for _, namespace := range slices.Sorted(maps.Keys(rootCAs)) {
		// Where there is none, no pod can start with the wrong one.
		if rootCAs[namespace] != nil || readers[namespace] {
			note(kube.RootCAIn(namespace).String(), rootCAs[namespace], readers[namespace])
		}
	}
	for _, secret := range secrets {
		if secret.Token != "" {
			note("the Secret "+secret.String(), secret.CA, mounted[secret.Ref])
		}
	}
	return read, unread
}
