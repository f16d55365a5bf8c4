package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"rotator/internal/fault"
	"rotator/internal/words"
)

func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(t *testing.T, content string) File {
	t.Helper()
	file, err := Parse("f", []byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func spelled(settings []Setting) string {
	flags := words.Map(settings, func(s Setting) string { return s.Flag + "=" + strings.Join(s.Values, ",") })
	slices.Sort(flags)
	return strings.Join(flags, " ")
}

func TestWhichSettingCounts(t *testing.T) {
	file := parse(t, sample(t))
	for _, test := range []struct{ command, cluster, want string }{
		{"rotate", "test.example.com", "except=tokens,leaf-certs max-surge=20% state=s3://example-state strict=true timeout=330m"},
		{"status", "test.example.com", "max-surge=20% state=s3://example-state strict=true"},
		{"rotate", "prod.example.com", "except=tokens,leaf-certs max-surge=1 state=s3://example-state strict=true timeout=2h"},
		{"rollback", "prod.example.com", "max-surge=50% state=s3://example-state strict=true timeout=2h"},
		{"rotate", "dev.example.com", "except= max-surge=20% state=s3://example-dev strict=true timeout=330m"},
	} {
		cluster, err := file.Choose(test.cluster, "")
		if got := spelled(file.For(test.command, cluster)); got != test.want || err != nil {
			t.Errorf("%s of %s: %s, %v", test.command, test.cluster, got, err)
		}
	}
}

func TestAFleetHasEveryStore(t *testing.T) {
	for content, want := range map[string]string{
		"defaults: {state: a}": "state=a",
		"{defaults: {state: a}, clusters: {x: {state: b}, y: {state: b}, z: {}}}": "state=a state=b",
		"clusters: {x: {state: b, max-age: 1y}, y: {}}":                           "state=b state=environment",
	} {
		if got := spelled(parse(t, content).ForAll("fleet", "environment")); got != want {
			t.Errorf("%s: %s", content, got)
		}
	}
}

func TestWhichClusterIsMeant(t *testing.T) {
	const one, two, named = "clusters: {a.io: {}}", "clusters: {a.io: {}, bb.io: {}}", "defaults: {name: a.io}"
	for _, test := range []struct{ content, flagged, inEnvironment, want string }{
		{one, "", "", "is a.io"},
		{two, "BB.io.", "a.io", "is bb.io"},
		{two, "", "bb.io", "is bb.io"},
		{two, "", "", "lists 2 clusters, and none was named"},
		{two, "bbb.io", "", "the nearest is bb.io"},
		{one, "", "c.io", "no entry for the cluster c.io"},
		{"defaults: {}", "", "c.io", "is c.io"},
		{named, "", "", "is a.io"},
		{named, "c.io", "", "is c.io"},
		{named, "", "c.io", "but KOPS_CLUSTER_NAME is c.io"},
	} {
		cluster, err := parse(t, test.content).Choose(test.flagged, test.inEnvironment)
		got := "is " + cluster.Name
		if err != nil {
			got = err.Error() + fault.HintOf(err)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v: %s", test, got)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t)
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	all := func(content string) string {
		file := parse(t, content)
		return fmt.Sprint(words.Map(file.Clusters, func(c Cluster) string { return c.Name + " " + spelled(file.For("rotate", c)) }))
	}
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"a BOM":            "\ufeff" + clean,
		"UTF-16":           string(wide),
		"document markers": "# ours\n---\n" + clean + "---\n",
		"other spellings":  strings.NewReplacer("max-surge", "--Max_Surge", "prod.example.com", "Prod.Example.com.", "defaults", "Defaults").Replace(clean),
		"an anchor":        strings.NewReplacer("  prod.example.com:", "  prod.example.com: &prod", "    timeout: 2h\n", "    <<: {timeout: 2h, max-surge: 9}\n").Replace(clean),
	} {
		if got := all(content); got != all(clean) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestMistakesOfShape(t *testing.T) {
	for content, want := range map[string]string{
		"# nothing\n":                     "f is empty",
		"defaults:\n\thook: SECRET":       "not valid YAML: line 2",
		"SECRET":                          "found a single value",
		"version: 2\nother: 1":            "f:1: version: this rotator reads only version 1",
		"default: {}":                     "did you mean defaults?",
		"max-surge: 1":                    "flags go under defaults",
		"defaults: {}\n---\nclusters: {}": "a second document",
		"defaults:\n  hook: SECRET\n  Hook: SECRET":        "f:3: defaults: hook is given twice, first on line 2",
		"clusters:\n  a.io: {}\n  A.io.: {}":               "a.io is given twice",
		"clusters:\n- a.io":                                "found a list",
		"clusters:":                                        "names no cluster",
		"defaults:\n  hook:":                               "f:2: defaults > hook: it has no value",
		"defaults:\n  hook: {a: SECRET}":                   "nested deeper",
		"defaults:\n  hook: !env SECRET":                   "has a tag",
		"defaults: {notify https://example.com/SECRET: x}": "cannot be the name of a flag",
		"defaults: &loop {<<: *loop}":                      "an alias refers to itself",
	} {
		_, err := Parse("f", []byte(content))
		said := fmt.Sprint(err, fault.HintOf(err))
		if fault.KindOf(err) != fault.Usage || !strings.Contains(said, want) || strings.Contains(strings.ToUpper(said), "SECRET") {
			t.Errorf("%q: %s", content, said)
		}
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	large := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(large, make([]byte, largestFile+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{large: "larger than 256 KiB", "missing": "no such file", "testdata": "is a directory", sample(t): "not its content"} {
		if _, err := Load(path); fault.KindOf(err) != fault.Usage || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v", path, err)
		}
	}
}
