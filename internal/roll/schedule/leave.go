package schedule

import "slices"

// Leave names the instance groups and NodePools that a roll must leave alone. Its zero value leaves none.
type Leave struct {
	Groups []string // these are left
	AllBut []string // if there are any, so is every group that is not among them
}

// Any reports whether some group may be left alone.
func (l Leave) Any() bool { return len(l.Groups)+len(l.AllBut) > 0 }

// Covers reports whether a group is left alone. It takes every name that the group goes by,
// since one of Karpenter's nodes has a NodePool as well as an instance group.
func (l Leave) Covers(names ...string) bool {
	isIn := func(list []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name != "" && slices.Contains(list, name) })
	}
	return isIn(l.Groups) || len(l.AllBut) > 0 && !isIn(l.AllBut)
}
