// Package inspect lists a cluster's credentials with their age and expiry. It changes nothing.
package inspect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/big"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/store"
	"rotator/internal/text"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const (
	// A key's ID is its time in nanoseconds, followed by this many random bits.
	randomBitsInID = 32
	// longestBackdating is kOps' two days, and an hour to spare.
	longestBackdating = 49 * time.Hour
	// shortestLeafLife is the least that nodeup and kops-controller give the certificates of a machine that boots.
	shortestLeafLife = 455 * text.Day
)

// Cluster inspects a cluster, which need not have a working API. If a limit
// is exceeded it returns the inspection and an error.
func Cluster(ctx context.Context, edges rotation.Edges, limits Limits) (report.Inspection, error) {
	notRotated, err := rotation.NotRotated(ctx, edges)
	if err != nil {
		return report.Inspection{}, err
	}
	inspection, err := read(ctx, edges.Cluster, edges.Cloud, edges.Probe)
	if err != nil {
		return report.Inspection{}, err
	}
	inspection.NotRotated = notRotated
	inspection.Findings, err = limits.judge(inspection)
	return inspection, err
}

// read leaves the API servers alone if there is no transport.
func read(ctx context.Context, cluster *kops.Cluster, provider observe.Lister, transport probe.Transport) (report.Inspection, error) {
	keys, ca, err := keysets(ctx, cluster)
	if err != nil {
		return report.Inspection{}, err
	}
	secrets, err := describeSecrets(ctx, cluster)
	if err != nil {
		return report.Inspection{}, err
	}
	inventory, err := provider.Inventory(ctx)
	if err != nil {
		return report.Inspection{}, err
	}
	machines, masters := machinesOf(cluster, inventory)

	inspection := report.Inspection{Header: report.Header{Version: report.Version, Kind: "inspection", Cluster: cluster.Name}}
	if transport != nil {
		inspection.Servers = servers(ctx, transport, ca, masters)
	}
	inspection.Credentials = slices.Concat(keys, secrets, leafCerts(machines, inspection.Servers))
	inspection.At = time.Now().UTC().Truncate(time.Second)
	inspection.NextExpiry = report.NextToExpire(LifetimesIn(inspection))
	return inspection, context.Cause(ctx)
}

// keysets describes every key in the store, and returns kubernetes-ca as well.
func keysets(ctx context.Context, cluster *kops.Cluster) (keys []report.Inspected, ca pki.Keyset, err error) {
	names, err := cluster.KeysetNames(ctx)
	if err != nil {
		return nil, ca, err
	}
	slices.Sort(names)
	for _, name := range names {
		rotatable := phases.IsKeyset(name)
		stored, err := cluster.Keyset(ctx, name)
		if err != nil && rotatable { // a damaged leftover only goes unlisted
			return nil, ca, err
		}
		if phases.ReachOf(name).Any(phases.PodCA) {
			ca = stored.Keyset
		}
		keys = append(keys, describeKeys(stored.Keyset, rotatable)...)
	}
	return keys, ca, nil
}

func describeKeys(keyset pki.Keyset, rotatable bool) []report.Inspected {
	var described []report.Inspected
	for _, key := range keyset.Keys {
		entry := report.Inspected{Name: keyset.Name, KeyID: key.ID, State: report.KeyTrusted, Rotatable: rotatable}
		switch {
		case !key.Trusted():
			entry.State = report.KeyDistrusted
		case key.ID == keyset.PrimaryID:
			entry.State = report.KeySigning
		}
		if certificate := key.Certificate; certificate == nil {
			entry.Note = "key " + key.ID + " has no certificate"
		} else {
			entry.CreatedAt, entry.ExpiresAt, entry.Signer = madeAt(key), certificate.NotAfter, report.SelfSigned
			if !bytes.Equal(certificate.RawIssuer, certificate.RawSubject) {
				entry.Signer = cmp.Or(certificate.Issuer.CommonName, certificate.Issuer.String())
			}
		}
		described = append(described, entry)
	}
	order := []string{report.KeySigning, report.KeyTrusted, report.KeyDistrusted}
	slices.SortStableFunc(described, func(a, b report.Inspected) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), b.CreatedAt.Compare(a.CreatedAt))
	})
	return described
}

// madeAt reads the time in a key's ID, because kOps dates certificates two days back.
func madeAt(key pki.Key) time.Time {
	start := key.Certificate.NotBefore
	if serial, numeric := new(big.Int).SetString(key.ID, 10); numeric {
		made := time.Unix(0, serial.Rsh(serial, randomBitsInID).Int64()).UTC().Truncate(time.Second)
		if made.After(start) && made.Sub(start) < longestBackdating {
			return made
		}
	}
	return start
}

// describeSecrets dates each credential by its oldest file, since a secret has no date of its own.
func describeSecrets(ctx context.Context, cluster *kops.Cluster) ([]report.Inspected, error) {
	var described []report.Inspected
	for _, credential := range []struct {
		name  string
		files []string
	}{
		{phases.Reaching(phases.StaticTokens), kops.StaticTokens},
		{phases.Reaching(phases.Encrypts), []string{kops.EncryptionSecret}},
	} {
		var written []time.Time
		for _, file := range credential.files {
			object, err := cluster.Secret(ctx, file)
			if errors.Is(err, store.ErrNotFound) {
				continue
			}
			if err != nil {
				return nil, err
			}
			if file != kops.EncryptionSecret || encryptsWithOwnKey(cluster.Spec, object.Data) {
				written = append(written, object.ModifiedAt)
			}
		}
		if len(written) > 0 {
			described = append(described, report.Inspected{
				Name: credential.name, State: report.InUse, Rotatable: true, CreatedAt: slices.MinFunc(written, time.Time.Compare),
				Note: "its age is the time since it was last written to the store",
			})
		}
	}
	return described, nil
}

// encryptsWithOwnKey is false for a configuration that is switched off or leaves its keys to KMS.
// One that cannot be parsed may hold a key.
func encryptsWithOwnKey(spec kops.Spec, encryptionConfig []byte) bool {
	resources, err := kops.EncryptedResources(encryptionConfig)
	return spec.EncryptionConfig && (err != nil || len(resources) > 0)
}

func machinesOf(cluster *kops.Cluster, inventory cloud.Inventory) (machines, masters []cloud.Instance) {
	for _, instance := range inventory.Instances {
		group, known := cluster.Group(instance.InstanceGroup)
		if !known || group.Role == kops.Bastion || instance.State != cloud.Running {
			continue
		}
		machines = append(machines, instance)
		if group.Role.IsMaster() {
			masters = append(masters, instance)
		}
	}
	return machines, masters
}

// leafCerts dates the machines' own certificates. All those of one machine end together, so a master's are known
// from its API server's. The others are estimated.
func leafCerts(machines []cloud.Instance, servers []report.Server) []report.Inspected {
	if len(machines) == 0 {
		return nil
	}
	oldest := slices.MinFunc(machines, func(a, b cloud.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	leaves := report.Inspected{Name: phases.LeafCerts, State: report.InUse, Rotatable: true, Signer: "the CAs", CreatedAt: oldest.LaunchedAt}
	var expiryNote string
	for _, machine := range machines {
		expires, estimated := machine.LaunchedAt.Add(shortestLeafLife), true
		note := "is estimated as the launch of " + machine.ID + " and " + text.Span(shortestLeafLife) + ", to which kOps adds up to 30d"
		if i := slices.IndexFunc(servers, func(s report.Server) bool { return s.Name == machine.ID && !s.ExpiresAt.IsZero() }); i >= 0 {
			expires, estimated, note = servers[i].ExpiresAt, false, "is that of the API server on "+machine.ID
		}
		if leaves.ExpiresAt.IsZero() || expires.Before(leaves.ExpiresAt) {
			leaves.ExpiresAt, leaves.Estimated, expiryNote = expires, estimated, note
		}
	}
	leaves.Note = "its age is that of the oldest machine, " + oldest.ID + "; its expiry " + expiryNote
	return []report.Inspected{leaves}
}

func servers(ctx context.Context, transport probe.Transport, ca pki.Keyset, masters []cloud.Instance) []report.Server {
	// A server that still presents a distrusted CA's certificate is worth seeing.
	roots := slices.DeleteFunc(slices.Clone(ca.Keys), func(key pki.Key) bool { return key.Certificate == nil })
	var described []report.Server
	for _, server := range (&probe.Prober{Transport: transport, Roots: roots}).Servers(ctx, masters) {
		entry := report.Server{Name: server.Name}
		if server.Err != nil {
			entry.Error = server.Err.Error()
		}
		if certificate := server.Certificate; certificate != nil {
			signer, _ := ca.Issuer(certificate)
			entry.SignerID, entry.CreatedAt, entry.ExpiresAt = signer.ID, certificate.NotBefore, certificate.NotAfter
		}
		described = append(described, entry)
	}
	return described
}
