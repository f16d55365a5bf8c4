package kube

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CABundles are the caBundle fields of one webhook configuration, APIService or CustomResourceDefinition.
type CABundles struct {
	Kind, Name, Version string
	// Fields has each bundle that is not empty, by its JSON pointer.
	Fields map[string][]byte
	// Hosts has, by the same pointers, the name that the server's certificate must have.
	Hosts map[string]string

	// Resource is where it is written back.
	Resource schema.GroupVersionResource
}

func (b CABundles) String() string { return b.Kind + " " + b.Name }

// Cilium is what its agents run and report. It is empty where Cilium is not installed.
type Cilium struct {
	Config map[string]string
	Images []string       // that agents run, or would run if they were restarted
	KeyIDs map[string]int // of the key that each Node encrypts with, or 0
}

// ErrChanged means that an object was changed or deleted after it was read.
var ErrChanged = errors.New("it has changed since it was read")

// AddonReader reads the objects in which add-ons keep their credentials.
type AddonReader interface {
	Secret(ctx context.Context, ref Ref) (Secret, bool, error)
	// TLSSecrets lists the Secrets of the type kubernetes.io/tls in a namespace, or with "" in all of them.
	TLSSecrets(ctx context.Context, namespace string) ([]Secret, error)
	// CABundles lists the objects that tell the API server whom to trust.
	CABundles(ctx context.Context) ([]CABundles, error)
	Cilium(ctx context.Context) (Cilium, error)
	// TryWriteSecret and TryWriteCABundles are the writes as dry runs on the server.
	TryWriteSecret(ctx context.Context, secret Secret) error
	TryWriteCABundles(ctx context.Context, bundles CABundles) error
}

// AddonWriter changes what AddonReader has read. Each write may return ErrChanged.
type AddonWriter interface {
	// WriteSecret sets the fields in Data and the Annotations, and leaves any others.
	WriteSecret(ctx context.Context, secret Secret) error
	WriteCABundles(ctx context.Context, bundles CABundles) error
}

// Secret is a Secret as it was read.
type Secret struct {
	Ref
	Version     string
	Annotations map[string]string
	Data        map[string][]byte
}

// Format prints the name alone, so that no message can hold a value.
func (s Secret) Format(state fmt.State, _ rune) { fmt.Fprint(state, "Secret ", s.Ref) }
