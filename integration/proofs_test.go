package integration

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"rotator/integration/lab/labtest"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/report"
)

// expectAllProven checks that a rotation of everything has left nothing unproven, nor etcd's leaf keys in
// place, and that `verify` can show the same to an operator who reaches only the API's load balancer.
func expectAllProven(t *testing.T, l *labtest.Lab) {
	t.Helper()
	status := statusOf(t, l)
	expectProven(t, "the rotation's proof", status.Proof)
	for _, left := range status.NotRotated {
		if strings.Contains(left.Name, "etcd") {
			t.Errorf("not rotated: %+v", left)
		}
	}

	l.BlockInstances()
	defer l.AllowInstances()
	outside := printedJSON[report.Proof](t, l, exitDone, "verify").Checks
	expectProven(t, "the proof from outside", outside)
	if len(outside) != len(status.Proof) {
		t.Errorf("%d checks were made from outside, and %d from inside", len(outside), len(status.Proof))
	}
}

// expectProven checks that every check passed, but for those of some credentials.
func expectProven(t *testing.T, what string, checks []report.Check, excused ...string) {
	t.Helper()
	made := map[string]bool{}
	for _, check := range checks {
		made[check.Credential] = true
		passed := check.Old == report.Refused && check.New == report.Accepted
		if !passed && !slices.ContainsFunc(excused, func(prefix string) bool { return strings.HasPrefix(check.Credential, prefix) }) {
			t.Errorf("%s has %+v", what, check)
		}
	}
	for _, name := range []string{"etcd-clients-ca", "etcd-peers-ca-events", "etcd-manager-ca-main", "etcd-leaf-keys", "encryption-key", "leaf-certs"} {
		if !made[name] {
			t.Errorf("%s has no check of %s", what, name)
		}
	}
}

// findEveryObjectOnAShelf checks where rotator looks in etcd: in a wrong place it would find nothing amiss.
func findEveryObjectOnAShelf(t *testing.T, l *labtest.Lab, client *kubeapi.Client) {
	shelves := must(client.Shelves(t.Context(), []string{"*.*"}))(t)
	// These are the API server's own notes, which are no resources.
	shelves = append(shelves, kube.Shelf{Prefix: "/registry/masterleases/"}, kube.Shelf{Prefix: "/registry/ranges/"})
	keys := slices.Sorted(maps.Keys(l.Etcd("/registry/")))
	for _, key := range keys {
		if !slices.ContainsFunc(shelves, func(shelf kube.Shelf) bool { return strings.HasPrefix(key, shelf.Prefix) }) {
			t.Errorf("%s is on no shelf", key)
		}
	}
	if len(keys) < 100 {
		t.Errorf("etcd has only %d objects", len(keys))
	}
}
