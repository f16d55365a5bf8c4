package config

import (
	"slices"
	"testing"

	"rotator/internal/fault"
)

// A file is refused as a mistake, or each of its clusters can be chosen, and each setting has a value to read.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{sample(f), "defaults: &a {<<: [*a]}", "clusters: {a: &b {commands: {c: *b}}}", "? [a]\n: b", "---\n...\n---"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := Parse("f", content)
		if err != nil {
			if fault.KindOf(err) != fault.Usage || fault.HintOf(err) == "" {
				t.Errorf("%v has no hint, or is no mistake of usage", err)
			}
			return
		}
		for _, cluster := range file.Clusters {
			chosen, err := file.Choose(cluster.Name, "")
			unreadable := slices.ContainsFunc(file.For("rotate", chosen), func(s Setting) bool { return !s.IsList && len(s.Values) != 1 })
			if err != nil || chosen.Name != cluster.Name || unreadable {
				t.Errorf("%+v became %+v: %v", cluster, chosen, err)
			}
		}
	})
}
