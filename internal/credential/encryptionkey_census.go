package credential

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const etcdClientsCA = "etcd-clients-ca"

// census reads from etcd how the objects that a configuration covers are stored. It is empty where no master is a member.
func (e *encryptionKey) census(ctx context.Context, w *Witness, config []byte) ([]probe.Census, error) {
	members := e.membersOn(w.masters, func(port kops.EtcdPort) bool { return port.Keyset == etcdClientsCA })
	if len(members) == 0 {
		return nil, nil
	}
	rules, err := kops.EncryptionRules(config)
	if err != nil {
		return nil, err
	}
	resources, err := kops.EncryptedResources(config)
	if err != nil {
		return nil, err
	}
	shelves, err := e.Kube.Shelves(ctx, resources)
	if err != nil {
		return nil, err
	}
	return e.Prober.Count(ctx, members, e.Store.Keysets[etcdClientsCA], probe.Shelve(shelves, rules, e.cluster().Spec.EtcdClusters)), nil
}

// isOutgoing reports whether a value with this header, which is not the one that its rule writes, needs a key that goes.
func (e *encryptionKey) isOutgoing(header string) bool {
	if e.direction().Back {
		return strings.HasSuffix(header, ":"+e.kept.Encryption.KeyName+":")
	}
	return header != "" && !strings.HasPrefix(header, "k8s:enc:kms:")
}

// judge makes the row for one etcd cluster.
func (e *encryptionKey) judge(census probe.Census) report.Check {
	var outgoing, others probe.Strays
	for _, header := range slices.Sorted(maps.Keys(census.Strays)) {
		strays, sum := census.Strays[header], &others
		if e.isOutgoing(header) {
			sum = &outgoing
		}
		*sum = probe.Strays{Count: sum.Count + strays.Count, First: cmp.Or(sum.First, strays.First)}
	}
	row := report.Check{Credential: phases.EncryptionKey, Verifier: check.Objects + census.Cluster, Old: report.Refused, New: report.Accepted}
	switch {
	case outgoing.Count > 0:
		row.Old, row.New = report.Accepted, report.Unproven
		row.Detail = fmt.Sprintf("the outgoing key encrypts %s, such as %q", words.Count(outgoing.Count, "object"), outgoing.First)
	case census.Err != nil:
		return notTried(row, row.Verifier, census.Err.Error())
	case others.Count > 0 && !e.direction().Back: // a rollback leaves alone what the new key never encrypted
		row.New = report.Unproven
		row.Detail = fmt.Sprintf("no key of the file encrypts %s, such as %q", words.Count(others.Count, "object"), others.First)
	}
	return row
}

// stored has a row for each etcd cluster that holds covered objects.
func (e *encryptionKey) stored(ctx context.Context, w *Witness, at phases.Trust) (checks []report.Check) {
	censuses, err := e.census(ctx, w, e.config(at))
	if err != nil {
		censuses = []probe.Census{{Cluster: "main", Err: err}}
	}
	for _, census := range censuses {
		checks = append(checks, e.judge(census))
	}
	return checks
}

// evidence closes the last gate while anything needs the outgoing key, since without that it could not be read.
func (e *encryptionKey) evidence(ctx context.Context, w *Witness, at phases.Trust) ([]finding.Finding, error) {
	if at != phases.NodesNarrowed || !e.direction().OutgoingSigned || e.config(at) == nil {
		return nil, nil
	}
	owed := finding.Blocker("rewrite-owed", "find what replaces masters", "objects may still be stored under the outgoing encryption key").In(phases.Distrust).Mendable()
	if e.owesRewrite() { // a master that wrote with that key went after the rewrite
		return owed.Alone(), nil
	}
	var found []report.Subject
	for _, row := range e.stored(ctx, w, at) {
		if row.Old == report.Accepted {
			found = append(found, report.Subject{Name: row.Verifier, Reason: row.Detail})
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	owed.Hint = "find what writes them to etcd, and update or delete them"
	return owed.About(found), e.Journal.Save(ctx, func(state *checkpoint.State) { state.Milestones.Rewritten = false })
}
