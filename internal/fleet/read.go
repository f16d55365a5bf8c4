// Package fleet lists the clusters of several state stores. It reads their summaries, and no other object.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/summary"
	"rotator/internal/text"
)

// readsPerStore is for each store, so that one which hangs takes no turn from another.
const readsPerStore = 16

// Store is what a fleet is read from.
type Store interface {
	Get(ctx context.Context, url string) (store.Object, error)
	Beginning(ctx context.Context, prefixURL string) ([]string, error)
}

// Reader reads a fleet.
type Reader struct {
	Store Store
	// Patience bounds the listing of each store, and the reading of each cluster.
	Patience time.Duration
}

// Read returns a row for each cluster, and for each state store that shows none. Whatever goes wrong is a row.
func (r Reader) Read(ctx context.Context, stateStores []string) []report.FleetRow {
	rows := make([][]report.FleetRow, len(stateStores))
	var reading sync.WaitGroup
	for i, stateStore := range stateStores {
		reading.Go(func() { rows[i] = r.readStore(ctx, stateStore) })
	}
	reading.Wait()
	return slices.Concat(rows...)
}

func (r Reader) readStore(ctx context.Context, stateStore string) []report.FleetRow {
	listing, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	folders, err := r.Store.Beginning(listing, stateStore+"/")
	if err != nil {
		return []report.FleetRow{r.unreadable(report.FleetRow{Store: stateStore}, err)}
	}
	folders = slices.DeleteFunc(folders, func(url string) bool { return !strings.HasSuffix(url, "/") || url == stateStore+"/" })
	slices.Sort(folders)

	rows := make([]report.FleetRow, len(folders))
	var reading errgroup.Group
	reading.SetLimit(readsPerStore)
	for i, folder := range folders {
		reading.Go(func() error {
			rows[i] = r.readFolder(ctx, report.FleetRow{Store: stateStore, Cluster: path.Base(folder)}, folder)
			return nil
		})
	}
	_ = reading.Wait()
	if rows = slices.DeleteFunc(rows, func(row report.FleetRow) bool { return row.Store == "" }); len(rows) == 0 {
		return []report.FleetRow{r.unreadable(report.FleetRow{Store: stateStore}, fault.Usage.Errorf("it holds no cluster").WithHint("check --state"))}
	}
	return rows
}

// readFolder returns an empty row for a folder that is no cluster's.
func (r Reader) readFolder(ctx context.Context, row report.FleetRow, folder string) report.FleetRow {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	object, err := r.Store.Get(ctx, folder+summary.File)
	// Without the right to list everything, S3 answers a read of what is missing with a denial.
	missing := err != nil && (errors.Is(err, store.ErrNotFound) || r.lacks(ctx, folder+summary.File))
	switch {
	case missing && r.lacks(ctx, folder+"config"):
		return report.FleetRow{}
	case missing:
		row.Summary, row.Problems = report.SummaryMissing, []string{"it has no summary; `rotator inspect --publish` writes one"}
		return row
	case err != nil:
		return r.unreadable(row, err)
	}
	read, err := summary.Parse(object.Data)
	if err == nil && read.Cluster != row.Cluster {
		if r.lacks(ctx, folder+"config") { // another cluster's configBase
			return report.FleetRow{}
		}
		err = fmt.Errorf("it belongs to the cluster %q", text.Cut(read.Cluster, 80))
	}
	if err != nil {
		return r.unreadable(row, fault.Refused.Errorf("cannot use its summary: %w", err).WithHint("`rotator inspect --publish` writes a new one"))
	}
	return described(row, read, object)
}

// lacks is false if the store does not say.
func (r Reader) lacks(ctx context.Context, url string) bool {
	urls, err := r.Store.Beginning(ctx, url)
	return err == nil && !slices.Contains(urls, url)
}

func (r Reader) unreadable(row report.FleetRow, err error) report.FleetRow {
	if errors.Is(err, context.DeadlineExceeded) {
		err = fault.Failed.Errorf("the store gave no answer within %s", text.Span(r.Patience)).WithHint("--timeout sets that")
	}
	hint := strings.TrimSuffix(fault.HintOf(err), ", then run the same command again")
	row.Summary, row.Problems = report.SummaryUnreadable, []string{err.Error() + "; " + cmp.Or(hint, "check your AWS credentials and --state")}
	return row
}

// missedRenewals is how many a live run may miss before it counts as killed.
const missedRenewals = 5

func described(row report.FleetRow, read summary.Summary, object store.Object) report.FleetRow {
	row.Summary, row.Rotation, row.Credentials = report.SummaryRead, report.Standing(read.Rotation), read.Lifetimes()
	row.NextExpiry, row.Oldest = report.NextToExpire(row.Credentials), report.Oldest(row.Credentials)
	// Neither a writer's clock that is ahead nor a copy of the bucket may make a summary look fresh.
	row.PublishedAt = slices.MinFunc([]time.Time{read.At, object.ModifiedAt}, time.Time.Compare).UTC()
	silence := object.ReadAt.Sub(object.ModifiedAt)
	if row.Rotation.Condition.Live() && read.RenewedEvery > 0 && silence.Seconds() > missedRenewals*float64(read.RenewedEvery) {
		row.Rotation.Condition = report.IsKilled
	}
	return row
}
