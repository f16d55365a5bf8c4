package intent

import (
	"rotator/internal/harm"
	"rotator/internal/override"
)

// Overrides each give something up, for one run. A switch is for all objects.
type Overrides struct {
	ApplyPendingChanges  bool
	ForcePods            bool
	AbandonNodes         bool
	AbandonCopies        bool
	RevokeExternalTokens bool
	AllowUnprovenServers bool
	AllowDisruption      bool
	KeepPublishedKeys    bool
	AbandonCallers       bool

	Named Named
}

// Named are the objects of the overrides that are not for all.
type Named struct {
	Pods, Nodes, Copies, Tokens, Servers, Workloads, Callers override.Names
}

// Flags lists the overrides that are set, with their objects.
func (o Overrides) Flags() []string {
	var flags []string
	for _, each := range []struct {
		flag  string
		all   bool
		names override.Names
	}{
		{"--apply-pending-changes", o.ApplyPendingChanges, nil},
		{"--force-pods", o.ForcePods, o.Named.Pods},
		{"--abandon-nodes", o.AbandonNodes, o.Named.Nodes},
		{"--abandon-copies", o.AbandonCopies, o.Named.Copies},
		{"--revoke-external-tokens", o.RevokeExternalTokens, o.Named.Tokens},
		{"--allow-unproven-servers", o.AllowUnprovenServers, o.Named.Servers},
		{harm.Override, o.AllowDisruption, o.Named.Workloads},
		{"--keep-published-keys", o.KeepPublishedKeys, nil},
		{"--abandon-callers", o.AbandonCallers, o.Named.Callers},
	} {
		if each.all {
			flags = append(flags, each.flag)
		} else if len(each.names) > 0 {
			flags = append(flags, each.flag+"="+each.names.String())
		}
	}
	return flags
}
