package snapshot

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

func TestWhichNamesAreCopies(t *testing.T) {
	suffix := strings.TrimPrefix(copyOf("a=1", "a").Name, "db")
	for ref, want := range map[consumers.Ref]bool{
		{Kind: consumers.Secret, Name: "db" + suffix}:                     true,
		{Kind: consumers.ConfigMap, Name: "db" + suffix}:                  true,
		{Kind: consumers.Secret, Name: suffix}:                            false,
		{Kind: consumers.Secret, Name: "db" + suffix + "0"}:               false,
		{Kind: consumers.Secret, Name: "db-rotator-production-secret"}:    false,
		{Kind: consumers.Secret, Name: "db" + suffix, Namespace: "other"}: false,
		{Kind: consumers.ProviderClass, Name: "db" + suffix}:              false,
	} {
		if source, isCopy := SourceOf(ref); isCopy != want || (source.Name == "db") != want {
			t.Errorf("%s is a copy of %s: %t", ref, source, isCopy)
		}
	}
}

func TestACopyHoldsOnlyWhatWasPlanned(t *testing.T) {
	source := secret("db", "a=1 b=1")
	source.Labels = map[string]string{"owner": "another-controller"}
	api, planned := fake.NewClientBuilder().WithObjects(source).Build(), copyOf("a=1 b=2", "a")
	for range 2 {
		if err := planned.Create(t.Context(), api, "shop", testKey); err != nil {
			t.Fatal(err)
		}
	}
	var made corev1.Secret
	if err := api.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: planned.Name}, &made); err != nil {
		t.Fatal(err)
	}
	if len(made.Data) != 1 || string(made.Data["a"]) != "1" || !*made.Immutable || len(made.Labels) != 1 || made.Labels[digest.CopyLabel] == "" {
		t.Errorf("the copy has %d keys and the labels %v", len(made.Data), made.Labels)
	}
	if err := copyOf("a=0", "a").Create(t.Context(), api, "shop", testKey); !errors.Is(err, ErrSourceChanged) {
		t.Errorf("a copy of a value that is gone: %v", err)
	}
}
