package intent

import (
	"rotator/internal/harm"
)

// Overrides each give something up, for one run.
type Overrides struct {
	ApplyPendingChanges  bool
	ForcePods            bool
	AbandonNodes         bool
	AbandonCopies        bool
	RevokeExternalTokens bool
	AllowUnprovenServers bool
	AllowDisruption      bool
	KeepPublishedKeys    bool
}

// Flags lists the overrides that are set.
func (o Overrides) Flags() []string {
	var flags []string
	for _, override := range []struct {
		set  bool
		flag string
	}{
		{o.ApplyPendingChanges, "--apply-pending-changes"},
		{o.ForcePods, "--force-pods"},
		{o.AbandonNodes, "--abandon-nodes"},
		{o.AbandonCopies, "--abandon-copies"},
		{o.RevokeExternalTokens, "--revoke-external-tokens"},
		{o.AllowUnprovenServers, "--allow-unproven-servers"},
		{o.AllowDisruption, harm.Override},
		{o.KeepPublishedKeys, "--keep-published-keys"},
	} {
		if override.set {
			flags = append(flags, override.flag)
		}
	}
	return flags
}
