package snapshot

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

var (
	db      = consumers.Ref{Kind: consumers.Secret, Name: "db"}
	testKey = digest.PublicKey("shop")
)

// secret takes its values as "a=1 b=2".
func secret(name, values string) *corev1.Secret {
	made := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Data: map[string][]byte{}}
	for pair := range strings.FieldsSeq(values) {
		key, value, _ := strings.Cut(pair, "=")
		made.Data[key] = []byte(value)
	}
	return made
}

// reading is a template that reads one key of a Secret.
func reading(name, key string) *corev1.PodTemplateSpec {
	from := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key}
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "app", Env: []corev1.EnvVar{{Name: "VALUE", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from}}}},
	}}}
}

func copyOf(values, key string) Copy {
	planned, _ := newCopy(db, digest.Of(secret("db", values)), consumers.Uses(&reading("db", key).Spec), testKey)
	return planned
}

type objects map[string]*digest.Object

func (o objects) Get(ref consumers.Ref) *digest.Object { return o[ref.Name] }
func (o objects) Names(consumers.Kind) []string        { return nil }
