// Package kops reads and writes kOps' files in the state store, reads the boot
// configuration that it gives to machines, and runs the operator's kops binary.
package kops

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

// Spec is what rotator reads of a cluster's spec.
type Spec struct {
	CloudProvider    string `json:"cloudProvider"`
	ConfigBase       string `json:"configBase"`
	KeyStore         string `json:"keyStore"`
	SecretStore      string `json:"secretStore"`
	MasterPublicName string `json:"masterPublicName"`
	EncryptionConfig bool   `json:"encryptionConfig"`
	// SSHKeyName, if set, is a key pair of the operator's in EC2, or "" for no SSH key at all.
	SSHKeyName *string `json:"sshKeyName"`
	API        struct {
		LoadBalancer struct {
			SSLCertificate    string `json:"sslCertificate"`
			UseForInternalAPI bool   `json:"useForInternalApi"`
			Class             string `json:"class"`
		} `json:"loadBalancer"`
	} `json:"api"`
	KubeAPIServer struct {
		TokenAuthFile             string   `json:"tokenAuthFile"`
		ClientCAFile              string   `json:"clientCAFile"`
		RequestheaderAllowedNames []string `json:"requestheaderAllowedNames"`
	} `json:"kubeAPIServer"`
	Kubelet struct {
		ClientCAFile string `json:"clientCaFile"`
	} `json:"kubelet"`
	Discovery struct {
		Store   string `json:"discoveryStore"`
		Service struct {
			URL string `json:"url"`
		} `json:"discoveryService"`
		AdditionalAudiences []string `json:"additionalAudiences"`
	} `json:"serviceAccountIssuerDiscovery"`
	Networking struct {
		Cilium *struct{} `json:"cilium"`
	} `json:"networking"`
	Topology struct {
		DNS struct {
			Type string `json:"type"`
		} `json:"dns"`
	} `json:"topology"`
	Subnets []struct {
		Zone string `json:"zone"`
	} `json:"subnets"`
	EtcdClusters  []EtcdCluster `json:"etcdClusters"`
	RollingUpdate RollingUpdate `json:"rollingUpdate"`
}

// RollingUpdate is a group's own limits. Nil means that it sets none.
type RollingUpdate struct {
	MaxSurge          *intstr.IntOrString `json:"maxSurge"`
	MaxUnavailable    *intstr.IntOrString `json:"maxUnavailable"`
	DrainAndTerminate *bool               `json:"drainAndTerminate"`
}

// Role is an instance group's role, as kOps spells it in paths and flags.
type Role string

// The roles that rotator knows.
const (
	ControlPlane Role = "control-plane"
	APIServer    Role = "apiserver"
	Node         Role = "node"
	Bastion      Role = "bastion"
)

// IsMaster reports whether the role runs an API server.
func (r Role) IsMaster() bool { return r == ControlPlane || r == APIServer }

// InstanceGroup is what rotator reads of an instance group's spec.
type InstanceGroup struct {
	Name          string
	Role          Role
	Karpenter     bool
	RollingUpdate RollingUpdate // with the cluster's defaults
}

type document[T any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec T `json:"spec"`
}

func parseDocument[T any](data []byte, kind string) (document[T], error) {
	var parsed document[T]
	if err := yaml.Unmarshal(data, &parsed); err != nil {
		return parsed, err
	}
	if parsed.Kind != kind || !strings.HasSuffix(parsed.APIVersion, "/v1alpha2") {
		return parsed, fmt.Errorf("it is not a v1alpha2 %s", kind)
	}
	return parsed, nil
}

// ParseSpec reads a Cluster document.
func ParseSpec(data []byte) (Spec, error) {
	parsed, err := parseDocument[Spec](data, "Cluster")
	return parsed.Spec, err
}

// ParseInstanceGroup reads an InstanceGroup document.
func ParseInstanceGroup(data []byte, defaults RollingUpdate) (InstanceGroup, error) {
	parsed, err := parseDocument[struct {
		Role          string        `json:"role"`
		Manager       string        `json:"manager"`
		RollingUpdate RollingUpdate `json:"rollingUpdate"`
	}](data, "InstanceGroup")
	role, own := Role(strings.ToLower(parsed.Spec.Role)), parsed.Spec.RollingUpdate
	if role == "master" || role == "controlplane" {
		role = ControlPlane
	}
	return InstanceGroup{
		Name:      parsed.Metadata.Name,
		Role:      role,
		Karpenter: parsed.Spec.Manager == "Karpenter",
		RollingUpdate: RollingUpdate{
			MaxSurge:          cmp.Or(own.MaxSurge, defaults.MaxSurge),
			MaxUnavailable:    cmp.Or(own.MaxUnavailable, defaults.MaxUnavailable),
			DrainAndTerminate: cmp.Or(own.DrainAndTerminate, defaults.DrainAndTerminate),
		},
	}, err
}

var regionOfZone = regexp.MustCompile(`^[a-z-]+-\d+`)

// Region is the AWS region of the cluster's subnets, or "" if none names a zone.
func (s Spec) Region() string {
	for _, subnet := range s.Subnets {
		if region := regionOfZone.FindString(subnet.Zone); region != "" {
			return region
		}
	}
	return ""
}
