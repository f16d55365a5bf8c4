package digest

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func secret(pairs ...string) *Object {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return Of(&corev1.Secret{Data: data})
}

func everyKey(string) bool { return true }

func TestDigestsDiffer(t *testing.T) {
	key, otherKey := KeyOf(secret("v1", "one")), KeyOf(secret("v1", "two"))
	seen := map[string]string{}
	for name, digest := range map[string]string{
		"a value":       key.Digest("x", secret("a", "1"), everyKey),
		"another value": key.Digest("x", secret("a", "2"), everyKey),
		"another name":  key.Digest("x", secret("b", "1"), everyKey),
		"another label": key.Digest("y", secret("a", "1"), everyKey),
		"another key":   otherKey.Digest("x", secret("a", "1"), everyKey),
		"empty":         key.Digest("x", secret("a", ""), everyKey),
		"no keys":       key.Digest("x", secret(), everyKey),
	} {
		if twin, taken := seen[digest]; taken {
			t.Errorf("%s and %s have one digest", name, twin)
		}
		seen[digest] = name
	}
}

// Records outlive a release. If this changes, record.Version must, or an upgrade restarts everything.
func TestDigestIsStable(t *testing.T) {
	if got := KeyOf(secret("v1", "one")).Digest("secret/db", secret("a", "1", "b", "2"), everyKey); got != "a3a969f49396a018" {
		t.Errorf("got %s", got)
	}
}

func TestObjectKeepsNoValue(t *testing.T) {
	source := &corev1.Secret{Data: map[string][]byte{"a": []byte("hunter2")}}
	source.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"}
	kept := *Of(source)
	if text := fmt.Sprintf("%+v %s", kept.ObjectMeta, kept.sums); strings.Contains(text, "hunter2") {
		t.Errorf("a value is in %s", text)
	}
}
