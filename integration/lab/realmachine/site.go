// Package realmachine boots an instance with kOps' own nodeup, and then runs the kubelet that nodeup has set up.
// nodeup rewrites the machine that it runs on, so each has a root, namespaces and a metadata service of its own.
package realmachine

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/cloud"
	"rotator/integration/lab/images"
	"rotator/integration/lab/node"
	"rotator/integration/lab/sandbox"
	"rotator/integration/lab/state"
)

// The programs that machines run, by where they come from.
var (
	// KopsPrograms lie beside kops.
	KopsPrograms = []string{"nodeup", "kops-controller", "kube-apiserver-healthcheck"}
	// Tools lie in the lab's tools.
	Tools = []string{"kubelet", "kube-proxy", "kube-log-runner", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd", "etcdctl"}
)

const iptables = "xtables-nft-multi"

// Check says why this host cannot run real machines, if it cannot.
func Check() error {
	return sandbox.Check("real machines", sandbox.Program{Name: iptables, Package: "iptables"},
		sandbox.Program{Name: "useradd", Package: "passwd"}, sandbox.Program{Name: "pivot_root", Package: "util-linux"})
}

// Config is what the machines of one lab share.
type Config struct {
	// Dir takes their images, Tools holds Tools, and KopsDir holds KopsPrograms.
	Dir, Tools, KopsDir string
	// EtcdManager is the path of the real one. Without it, the lab's own binary stands in.
	EtcdManager                    string
	KopsVersion, KubernetesVersion string
	// Images are further ones, as images.Write takes them.
	Images map[string]string
	// Moto is the emulator's URL. kOps has written it into the manifests, so every machine serves it at that address.
	Moto  string
	AWS   cloud.Clients
	Store state.Store
	Pods  *node.Pods
}

// Site is where machines boot.
type Site struct {
	Config
	VPC *sandbox.VPC
	// programs maps the names of a machine's files in /lab to the host's files.
	programs map[string]string
	// sts serves the token service, which kops-controller calls only by HTTPS.
	sts *tls.Config
}

// NewSite writes the images, and makes the network.
func NewSite(config Config) (*Site, error) {
	self, selfErr := os.Executable()
	xtables, xtablesErr := exec.LookPath(iptables)
	archive, authority := filepath.Join(config.Dir, "machine-images.tar"), filepath.Join(config.Dir, authorityFile)
	s := &Site{Config: config, programs: map[string]string{
		"etcd-manager": self, iptables: xtables, "images.tar": archive, authorityFile: authority,
	}}
	if config.EtcdManager != "" {
		s.programs["etcd-manager"] = config.EtcdManager
	}
	for dir, names := range map[string][]string{config.Tools: Tools, config.KopsDir: KopsPrograms} {
		for _, name := range names {
			s.programs[name] = filepath.Join(dir, name)
		}
	}
	err := errors.Join(selfErr, xtablesErr, s.certifySTS(authority), images.Write(archive, config.Images, s.images()...))
	if err != nil {
		return nil, err
	}
	if s.VPC, err = sandbox.NewVPC(); err != nil {
		return nil, fmt.Errorf("making the machines' network: %w", err)
	}
	return s, nil
}

func (s *Site) certifySTS(authorityPath string) error {
	authority, err := certs.NewAuthority("aws")
	if err != nil {
		return err
	}
	server, err := authority.Issue(certs.Subject{Name: "sts", Hosts: []string{"127.0.0.1"}})
	s.sts = &tls.Config{Certificates: []tls.Certificate{server.Parsed}}
	return errors.Join(err, os.WriteFile(authorityPath, authority.CertPEM, 0o644))
}
