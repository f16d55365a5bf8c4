package check

import (
	"maps"
	"slices"
	"time"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// Keys makes sure that each rotated keyset can sign now, and would admit the operator's own keypair.
func Keys(course *intent.Course, keysets map[string]pki.Keyset, now time.Time) (findings []finding.Finding) {
	if course.Kind == intent.Resuming {
		return nil
	}
	state := course.State()
	for _, name := range state.Keysets() {
		keyset, readable := keysets[name]
		if !readable {
			continue
		}
		if from, _ := keyset.Key(state.Keys[name].From); !from.CanSign() {
			findings = append(findings, finding.Blocker("no-signing-key", "restore it, or promote a complete key with `kops promote keypair`",
				"%s has no signing key with both a certificate and a private key", name))
		}
		if own, given := course.OwnKeys[name]; given {
			if err := keyset.Admits(own, now); err != nil {
				findings = append(findings, finding.Blocker("own-key-unusable", "issue a keypair that meets these", "your keypair for %s cannot be used:\n%v", name, err))
			}
		}
	}
	return findings
}

// Expiry looks at the keys that must keep working until the rotation is likely to end.
func Expiry(course *intent.Course, keysets map[string]pki.Keyset, now, end time.Time) (findings []finding.Finding) {
	state := course.State()
	if oldKeysUnused := !course.Direction().Back && state.Phases.Done(phases.Reissue); oldKeysUnused || state.Emergency() {
		return nil
	}
	hint := "use --escalate"
	switch course.Kind {
	case intent.Starting:
		hint = "use --strategy emergency"
	case intent.Turning: // into a rollback
		hint = "keep the new keys"
	}
	for _, name := range state.Keysets() {
		key, _ := keysets[name].Key(state.Keys[name].From)
		// Tokens are verified with the bare public key, which has no expiry.
		if key.Certificate == nil || phases.ReachOf(name).Any(phases.PodTokens) {
			continue
		}
		switch expiry := key.Certificate.NotAfter; {
		case expiry.Before(now):
			findings = append(findings, finding.Blocker("key-expired", hint, "key %s of %s expired on %s", key.ID, name, expiry.Format(time.DateOnly)))
		case expiry.Before(end):
			findings = append(findings, finding.Warning("key-expires-soon", "raise --max-surge, or use --strategy emergency",
				"key %s of %s expires at %s, before the rotation is likely to end", key.ID, name, expiry.Format(time.RFC3339)))
		}
	}
	return findings
}

// BegunByHand names the keysets that trust more than one key.
func BegunByHand(keysets map[string]pki.Keyset) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keysets)), func(name string) bool { return len(keysets[name].TrustedIDs()) < 2 })
}

// HoldsAny reports whether machines of a role hold any of these keysets.
func HoldsAny(role kops.Role, keysets []string) bool {
	return slices.ContainsFunc(keysets, func(name string) bool { return trust.Holds(role, phases.ReachOf(name)) })
}

// Revival warns of what a rollback makes valid again.
func Revival(revived []report.Subject) []finding.Finding {
	return finding.Warning("rollback-revives", "if any of them may have leaked, keep the new credentials or use the emergency strategy",
		"a rollback makes revoked credentials valid again, for whoever kept them").About(revived)
}
