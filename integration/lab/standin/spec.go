package standin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/state"
)

// object is a kOps object.
type object[Spec any] struct {
	name string
	// spec has the fields that the stand-in reads, and whole has every field.
	spec  Spec
	whole document
}

type document struct {
	APIVersion string                     `json:"apiVersion"`
	Kind       string                     `json:"kind"`
	Metadata   json.RawMessage            `json:"metadata"`
	Spec       map[string]json.RawMessage `json:"spec"`
}

type cluster = object[clusterSpec]

type clusterSpec struct {
	EncryptionConfig              bool
	EtcdClusters                  []struct{ Name string }
	KubeAPIServer                 state.KubeAPIServer
	KubernetesVersion             string
	NetworkCIDR                   string
	Networking                    struct{ Cilium *struct{} }
	SSHKeyName                    *string
	ServiceAccountIssuerDiscovery struct{ DiscoveryStore string }
	Subnets                       []struct{ Name, CIDR, Zone string }
}

type group = object[groupSpec]

type groupSpec struct {
	Image, MachineType, Role string
	MinSize, MaxSize         int32
	NodeLabels               map[string]string
	Subnets, Taints          []string
}

func (g groupSpec) isMaster() bool { return g.Role == "Master" || g.Role == state.RoleControlPlane }

// role is spelled as in --instance-group-roles.
func (g groupSpec) role() string {
	if g.isMaster() {
		return "control-plane"
	}
	return strings.ToLower(g.Role)
}

func readObject[Spec any](ctx context.Context, store state.Store, file string) (object[Spec], error) {
	var typed struct {
		Metadata state.Metadata
		Spec     Spec
	}
	var whole document
	data, err := store.Read(ctx, file)
	if err != nil {
		return object[Spec]{}, err
	}
	if err = yaml.Unmarshal(data, &typed); err == nil {
		err = yaml.Unmarshal(data, &whole)
	}
	if err == nil && whole.Spec == nil {
		err = errors.New("it has no spec")
	}
	if err != nil {
		return object[Spec]{}, fmt.Errorf("%s is not a kOps object: %w", store.URL(file), err)
	}
	return object[Spec]{name: typed.Metadata.Name, spec: typed.Spec, whole: whole}, nil
}

// complete fills in kOps' defaults, and returns the cluster-completed.spec.
func complete(c *cluster, store state.Store) ([]byte, error) {
	bucket, path, _ := strings.Cut(strings.TrimPrefix(c.spec.ServiceAccountIssuerDiscovery.DiscoveryStore, "s3://"), "/")
	api := &c.spec.KubeAPIServer
	api.APIAudiences = []string{"kubernetes.svc.default"}
	api.ServiceAccountIssuer = fmt.Sprintf("https://%s.s3.%s.amazonaws.com/%s", bucket, cloud.Region, path)
	api.ServiceAccountJWKSURI = api.ServiceAccountIssuer + "/" + jwksFile
	api.ServiceClusterIPRange = "100.64.0.0/13"

	// Unmarshalling into a map adds to it, which keeps the operator's other settings.
	settings := map[string]json.RawMessage{}
	defaults, err := json.Marshal(api)
	if err != nil {
		return nil, err
	}
	for _, layer := range [][]byte{defaults, c.whole.Spec["kubeAPIServer"]} {
		if layer != nil {
			if err := json.Unmarshal(layer, &settings); err != nil {
				return nil, err
			}
		}
	}
	if c.whole.Spec["kubeAPIServer"], err = json.Marshal(settings); err != nil {
		return nil, err
	}
	for field, value := range map[string]string{
		"clusterDNSDomain":      "cluster.local",
		"keyStore":              store.URL("pki"),
		"secretStore":           store.URL("secrets"),
		"serviceClusterIPRange": api.ServiceClusterIPRange,
	} {
		c.whole.Spec[field] = fmt.Appendf(nil, "%q", value)
	}
	return yaml.Marshal(c.whole)
}
