package handout

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/internal/wait"
)

const (
	recordVersion = 1
	// A record's name opens with its credential's end, so that a reader can pass over the expired unread.
	endInName = "20060102T150405Z"
)

// Record says who issued which credential. It holds nothing that would let anyone use it.
type Record struct {
	Version   int       `json:"version"`
	IssuedBy  string    `json:"issuedBy"` // as that run described itself
	IssuedAt  time.Time `json:"issuedAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	User      string    `json:"user"`
	Groups    []string  `json:"groups,omitempty"`
	// Keyset and KeyID name what signed the credential.
	Keyset string `json:"keyset"`
	KeyID  string `json:"keyId"`
	// CredentialID is how an audit log names it: a certificate's SHA-256, or a token's jti.
	CredentialID string `json:"credentialId,omitempty"`
	// Trusts lists the keys of kubernetes-ca in its kubeconfig.
	Trusts []string `json:"trusts"`
}

// Ledger is a folder with one object for each record. None is ever changed, so writing needs no lease.
type Ledger struct {
	Store  store.Store
	Folder string // its URL
}

// LedgerOf returns a cluster's. It is under backups/, since any other unknown file makes `kops delete cluster` refuse.
func LedgerOf(cluster *kops.Cluster, objects store.Store) Ledger {
	return Ledger{Store: objects, Folder: cluster.URL("backups/rotator/issued")}
}

// Add stores a record.
func (l Ledger) Add(ctx context.Context, record Record) error {
	record.Version = recordVersion
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s/%s-%.8x.json", l.Folder, record.ExpiresAt.UTC().Format(endInName), sha256.Sum256(data))
	_, err = store.Write(ctx, l.Store, url, append(data, '\n'), store.Absent)
	return err
}

// Records returns, newest first, those whose credential ends after a time. An object that
// is no record hides no other: it is named in skipped.
func (l Ledger) Records(ctx context.Context, endingAfter time.Time) (records []Record, skipped []string, err error) {
	urls, err := l.Store.List(ctx, l.Folder)
	if err != nil {
		return nil, nil, err
	}
	urls = slices.DeleteFunc(urls, func(url string) bool {
		stamp, _, _ := strings.Cut(path.Base(url), "-")
		end, err := time.Parse(endInName, stamp)
		return err == nil && end.Before(endingAfter)
	})
	var mutex sync.Mutex
	err = wait.Each(ctx, urls, func(url string) error {
		object, err := l.Store.Get(ctx, url)
		if errors.Is(err, store.ErrNotFound) { // a lifecycle rule took it
			return nil
		} else if err != nil {
			return err
		}
		record, err := parseRecord(object.Data)
		mutex.Lock()
		defer mutex.Unlock()
		if err != nil {
			skipped = append(skipped, fmt.Sprintf("%s was passed over: %v.", url, err))
		} else {
			records = append(records, record)
		}
		return nil
	})
	slices.Sort(skipped)
	slices.SortFunc(records, func(a, b Record) int { return b.IssuedAt.Compare(a.IssuedAt) })
	return records, skipped, err
}

func parseRecord(data []byte) (Record, error) {
	var record Record
	err := json.Unmarshal(data, &record) // a field of another type leaves the version readable
	switch {
	case record.Version > recordVersion:
		return record, fmt.Errorf("it has format version %d, and this rotator reads up to %d", record.Version, recordVersion)
	case err != nil || record.Version < 1 || record.User == "" || record.Keyset == "" || record.ExpiresAt.IsZero():
		return record, errors.New("it is not the record of a kubeconfig")
	}
	return record, nil
}
