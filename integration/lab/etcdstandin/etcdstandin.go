// Package etcdstandin takes etcd-manager's place on a real master, for want of the real one. It reads the same flags and
// keysets, keeps etcd's keys on the volume in the same way, and runs etcd. Its own port only shakes hands.
package etcdstandin

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"rotator/integration/lab/certs"
)

// token names the etcd cluster, and its folders on the volume.
const token = "lab"

type manager struct {
	// These are etcd-manager's own flags.
	cluster, dnsSuffix, clientURL, peerURL, pkiDir, address, volume string
	port                                                            int
	// These are what it would ask EC2.
	etcd, member string
	members      []string
}

// Command is the stand-in.
func Command() *cobra.Command {
	var m manager
	cmd := &cobra.Command{Use: "etcd-manager", RunE: func(*cobra.Command, []string) error { return m.run() }}
	cmd.FParseErrWhitelist.UnknownFlags = true
	flags := cmd.Flags()
	flags.StringVar(&m.cluster, "cluster-name", "", "")
	flags.StringVar(&m.dnsSuffix, "dns-suffix", "", "")
	flags.StringVar(&m.clientURL, "client-urls", "", "")
	flags.StringVar(&m.peerURL, "peer-urls", "", "")
	flags.StringVar(&m.pkiDir, "pki-dir", "/etc/kubernetes/pki/etcd-manager", "")
	flags.StringVar(&m.address, "address", "", "")
	flags.StringVar(&m.volume, "data-dir", "", "")
	flags.IntVar(&m.port, "grpc-port", 0, "")
	flags.StringVar(&m.etcd, "etcd", "", "")
	flags.StringVar(&m.member, "member", "", "")
	flags.StringSliceVar(&m.members, "members", nil, "")
	return cmd
}

func (m manager) name(member string) string { return m.cluster + "-" + member }

func (m manager) url(pattern, member string) string {
	return strings.Replace(pattern, "__name__", m.name(member)+m.dnsSuffix, 1)
}

func (m manager) run() error {
	name := m.name(m.member)
	subject := certs.Subject{Name: name, Hosts: []string{name, name + m.dnsSuffix, "127.0.0.1", m.address}}
	peer, client := filepath.Join(m.volume, "pki", token, "peers", "me"), filepath.Join(m.volume, "pki", token, "clients", "server")
	if err := errors.Join(m.certify("etcd-peers-ca", peer, subject), m.certify("etcd-clients-ca", client, subject), m.listen()); err != nil {
		return err
	}
	var members []string
	for _, member := range m.members {
		members = append(members, m.name(member)+"="+m.url(m.peerURL, member))
	}
	etcd := exec.Command(m.etcd,
		"--name="+name, "--data-dir="+filepath.Join(m.volume, "data", token), "--logger=zap", "--log-level=error",
		// A member must not lose an election to a busy host.
		"--heartbeat-interval=250", "--election-timeout=2500", "--pre-vote",
		"--initial-cluster="+strings.Join(members, ","), "--initial-cluster-token="+token,
		"--listen-client-urls="+anyAddress(m.clientURL), "--advertise-client-urls="+m.url(m.clientURL, m.member),
		"--listen-peer-urls="+anyAddress(m.peerURL), "--initial-advertise-peer-urls="+m.url(m.peerURL, m.member),
		"--client-cert-auth", "--trusted-ca-file="+bundleBeside(client), "--cert-file="+client+".crt", "--key-file="+client+".key",
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+bundleBeside(peer), "--peer-cert-file="+peer+".crt", "--peer-key-file="+peer+".key",
	)
	etcd.Stdout, etcd.Stderr = os.Stdout, os.Stderr
	return fmt.Errorf("etcd has ended: %w", etcd.Run())
}

func anyAddress(pattern string) string { return strings.Replace(pattern, "__name__", "0.0.0.0", 1) }

// listen serves the port on which real managers talk to each other.
func (m manager) listen() error {
	authority, bundle, err := m.authority("etcd-manager-ca")
	if err != nil {
		return err
	}
	name := "etcd-manager-server-" + m.name(m.member)
	server, err := authority.Issue(certs.Subject{Name: name, Hosts: []string{name}})
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(m.address, strconv.Itoa(m.port)), server.MutualTLS(bundle))
	if err == nil {
		go func() { _ = http.Serve(listener, http.NotFoundHandler()) }()
	}
	return err
}
