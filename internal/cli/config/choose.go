package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"rotator/internal/fault"
	"rotator/internal/words"
)

// The flags that say which cluster is meant.
const (
	NameFlag  = "name"
	StateFlag = "state"
)

// Choose returns the cluster that a command is about, given its --name and $KOPS_CLUSTER_NAME.
// The name is empty if nothing names one and the file lists none.
func (f File) Choose(flagged, inEnvironment string) (Cluster, error) {
	name := clusterName(cmp.Or(flagged, inEnvironment))
	if i := slices.IndexFunc(f.Defaults, func(s Setting) bool { return s.Flag == NameFlag && len(s.Values) > 0 }); i >= 0 && flagged == "" {
		inFile := clusterName(f.Defaults[i].Values[0])
		if name != "" && name != inFile { // either could be a leftover
			return Cluster{}, f.Defaults[i].Errorf("it is %s, but KOPS_CLUSTER_NAME is %s", inFile, name).WithHint("say which you mean with --name")
		}
		name = inFile
	}
	names := words.Map(f.Clusters, func(c Cluster) string { return c.Name })
	switch i := slices.Index(names, name); {
	case i >= 0:
		return f.Clusters[i], nil
	case len(names) == 0:
		return Cluster{Name: name}, nil
	case name == "" && len(names) == 1:
		return f.Clusters[0], nil
	case name == "":
		return Cluster{}, fault.Usage.Errorf("%s lists %d clusters, and none was named", f.Path, len(names)).
			WithHint("pass --name or set KOPS_CLUSTER_NAME; it lists %s", words.Some(names))
	}
	// With the defaults alone it would run without the window or the held groups that a misspelled entry gives it.
	nearest := slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
	return Cluster{}, fault.Usage.Errorf("%s has no entry for the cluster %s", f.Path, name).
		WithHint("the nearest is %s; to give it just the defaults, add `%s: {}` under clusters", nearest, name)
}

// For returns the setting that counts for each flag, when a command runs on a cluster. It is the first of:
// the cluster's for that command, the cluster's, the defaults' for that command, the defaults'.
func (f File) For(command string, cluster Cluster) []Setting {
	var counting []Setting
	for _, settings := range [][]Setting{cluster.Settings, f.Defaults} {
		for _, scope := range []string{command, ""} {
			for _, s := range settings {
				if s.Command == scope && !slices.ContainsFunc(counting, func(earlier Setting) bool { return earlier.Flag == s.Flag }) {
					counting = append(counting, s)
				}
			}
		}
	}
	return counting
}

// ForAll is For, for a command that is about every cluster. That gets the defaults,
// and each cluster's state store: the file's, or else that of $KOPS_STATE_STORE.
func (f File) ForAll(command, inEnvironment string) []Setting {
	isState := func(s Setting) bool { return s.Flag == StateFlag && len(s.Values) > 0 }
	counting := f.For(command, Cluster{})
	for _, cluster := range f.Clusters {
		store := Setting{Place: cluster.Place, Flag: StateFlag, Values: strings.Fields(inEnvironment), IsList: true}
		if own := slices.DeleteFunc(f.For(command, cluster), func(s Setting) bool { return !isState(s) }); len(own) > 0 {
			store = own[0]
		}
		if !slices.ContainsFunc(counting, func(earlier Setting) bool { return isState(earlier) && slices.Equal(earlier.Values, store.Values) }) {
			counting = append(counting, store)
		}
	}
	return counting
}
