package kops

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/kops/pkg/wellknownports"
)

func TestEtcdPortsAreThoseOfKops(t *testing.T) {
	for name, want := range map[string][]EtcdPort{
		"main": {
			{"main", EtcdClient, wellknownports.EtcdMainClientPort, "etcd-clients-ca"},
			{"main", EtcdPeer, wellknownports.EtcdMainPeerPort, "etcd-peers-ca-main"},
			{"main", EtcdManager, wellknownports.EtcdMainGRPC, "etcd-manager-ca-main"},
		},
		"events": {
			{"events", EtcdClient, wellknownports.EtcdEventsClientPort, "etcd-clients-ca"},
			{"events", EtcdPeer, wellknownports.EtcdEventsPeerPort, "etcd-peers-ca-events"},
			{"events", EtcdManager, wellknownports.EtcdEventsGRPC, "etcd-manager-ca-events"},
		},
		"cilium": {
			{"cilium", EtcdClient, wellknownports.EtcdCiliumClientPort, "etcd-clients-ca-cilium"},
			{"cilium", EtcdPeer, wellknownports.EtcdCiliumPeerPort, "etcd-peers-ca-cilium"},
			{"cilium", EtcdManager, wellknownports.EtcdCiliumGRPC, "etcd-manager-ca-cilium"},
		},
		"leases": {
			{"leases", EtcdClient, wellknownports.EtcdLeasesClientPort, "etcd-clients-ca"},
			{"leases", EtcdPeer, wellknownports.EtcdLeasesPeerPort, "etcd-peers-ca-leases"},
			{"leases", EtcdManager, wellknownports.EtcdLeasesGRPC, "etcd-manager-ca-leases"},
		},
		"other": nil,
	} {
		if got := (EtcdCluster{Name: name}).Ports(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestEncryptionRulesGiveTheWritingKeysPrefix(t *testing.T) {
	got, err := EncryptionRules([]byte(`
resources:
- resources: [events]
  providers: [{identity: {}}, {aescbc: {keys: [{name: reads, secret: c2VjcmV0}]}}]
- resources: [secrets, "*.apps"]
  providers: [{aescbc: null, secretbox: {keys: [{name: "2026", secret: c2VjcmV0}, {name: old, secret: c2VjcmV0}]}}]
- resources: [configmaps]
  providers: [{aesgcm: {keys: [{name: 7, secret: c2VjcmV0}]}}]
- resources: ["*.*"]
  providers: [{kms: {apiVersion: v2, name: vault}}]
`))
	want := []EncryptionRule{
		{[]string{"events"}, ""},
		{[]string{"secrets", "*.apps"}, "k8s:enc:secretbox:v1:2026:"},
		{[]string{"configmaps"}, "k8s:enc:aesgcm:v1:7:"},
		{[]string{"*.*"}, ""},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
	if _, err := EncryptionRules([]byte("resources: hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a malformed configuration gave %v", err)
	}
}
