package consumers

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parseSpec(t testing.TB, text string) *corev1.PodSpec {
	t.Helper()
	var spec corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return &spec
}

func describe(use Use) string {
	text := fmt.Sprintf("%s %s", use.Ref(), use.Via)
	for _, trait := range []struct {
		holds bool
		name  string
	}{{use.InPlace(), "in-place"}, {use.NeedsObject, "needs-object"}, {use.NeedsKey, "needs-key"}, {!use.Delivered(), "undelivered"}} {
		if trait.holds {
			text += " " + trait.name
		}
	}
	return text
}

func TestUses(t *testing.T) {
	const whole = "\nvolumes: [{name: v, secret: {secretName: s}}]"
	const items = "\nvolumes: [{name: v, configMap: {name: c, items: [{key: a, path: dir/one}, {key: b, path: dirt}]}}]"
	tests := []struct {
		name, spec string
		want       []string
	}{
		{"env", `containers: [{env: [{name: A, value: x}, {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]`,
			[]string{"secret/s/k env needs-object needs-key"}},
		{"optional env", `containers: [{env: [{name: B, valueFrom: {configMapKeyRef: {name: c, key: k, optional: true}}}]}]`,
			[]string{"configmap/c/k env"}},
		{"envFrom", `containers: [{envFrom: [{secretRef: {name: s}}, {configMapRef: {name: c}}]}]`,
			[]string{"secret/s envFrom needs-object", "configmap/c envFrom needs-object"}},
		{"volume", `containers: [{volumeMounts: [{name: v}]}]` + whole,
			[]string{"secret/s volume in-place needs-object"}},
		{"volume with items", `containers: [{volumeMounts: [{name: v}]}]` + items,
			[]string{"configmap/c/a volume in-place needs-object needs-key", "configmap/c/b volume in-place needs-object needs-key"}},
		{"projected", "containers: [{volumeMounts: [{name: v}]}]\n" +
			`volumes: [{name: v, projected: {sources: [{secret: {name: s, optional: true}}, {configMap: {name: c, items: [{key: a, path: p}]}}]}}]`,
			[]string{"secret/s volume in-place", "configmap/c/a volume in-place needs-object needs-key"}},
		{"subPath", `containers: [{volumeMounts: [{name: v, subPath: k}]}]` + whole,
			[]string{"secret/s/k subPath needs-object"}},
		{"subPath of a directory of items", `containers: [{volumeMounts: [{name: v, subPath: dir}]}]` + items,
			[]string{"configmap/c/a subPath needs-object needs-key", "configmap/c/b unmounted needs-object needs-key undelivered"}},
		{"a subPath for each item", `containers: [{volumeMounts: [{name: v, subPath: dir}, {name: v, subPath: dirt}]}]` + items,
			[]string{"configmap/c/a subPath needs-object needs-key", "configmap/c/b subPath needs-object needs-key"}},
		{"subPathExpr", `containers: [{volumeMounts: [{name: v, subPathExpr: "$(POD)"}]}]` + whole,
			[]string{"secret/s subPath needs-object"}},
		{"init container", `initContainers: [{volumeMounts: [{name: v}]}]` + whole,
			[]string{"secret/s volume needs-object"}},
		{"init container that keeps running", `initContainers: [{restartPolicy: Always, volumeMounts: [{name: v}]}]` + whole,
			[]string{"secret/s volume in-place needs-object"}},
		{"unmounted volume", `containers: [{}]` + whole, []string{"secret/s unmounted undelivered"}},
		{"image pull secret", `imagePullSecrets: [{name: s}]`, []string{"secret/s imagePull undelivered"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			spec := parseSpec(t, test.spec)
			var got []string
			for _, use := range Uses(spec) {
				got = append(got, describe(use))
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}

			Rename(spec, func(Ref) string { return "copy" })
			for _, use := range Uses(spec) {
				if renamed := use.Name == "copy"; renamed == (use.Via == ImagePull) {
					t.Errorf("after Rename: %s", describe(use))
				}
			}
		})
	}
}

func TestParseRef(t *testing.T) {
	for _, text := range []string{"secret/db", "configmap/app.v1/Key_1.yaml", "secret/a/.dockerconfigjson"} {
		if ref, err := ParseRef(text); err != nil || ref.String() != text {
			t.Errorf("ParseRef(%q) = %v, %v", text, ref, err)
		}
	}
	for _, text := range []string{"", "db", "secret/", "pod/a", "secret/a/", "secret/a/b/c", "secret/a/..", "secret/a b", "secret/aAa"} {
		if ref, err := ParseRef(text); err == nil {
			t.Errorf("ParseRef(%q) = %v, want an error", text, ref)
		}
	}
}

func BenchmarkUses(b *testing.B) {
	spec := parseSpec(b, `
containers: [{envFrom: [{secretRef: {name: s}}], volumeMounts: [{name: token}]}]
volumes: [{name: token, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}]}}]`)
	for b.Loop() {
		Uses(spec)
	}
}
