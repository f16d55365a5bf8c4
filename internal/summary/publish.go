package summary

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"rotator/internal/store"
)

// attempts is how often a publisher may lose a race with another.
const attempts = 3

// URLs are where a cluster's summary goes. If configBase is elsewhere, the cluster's folder in the state store gets
// a copy: to follow configBase, a reader would need the cluster's spec, which can hold secrets.
func URLs(stateFolder, configBase string) []string {
	return slices.Compact([]string{stateFolder + "/" + File, configBase + "/" + File})
}

// Publish stores what gather returns. If another summary appears meanwhile it gathers again, so that
// an older picture never replaces a newer one.
func Publish(ctx context.Context, objects store.Store, urls []string, gather func(context.Context) (Summary, error)) error {
	for attempt := 1; ; attempt++ {
		if err := publishOnce(ctx, objects, urls, gather); !errors.Is(err, store.ErrConflict) || attempt == attempts {
			return err
		}
	}
}

func publishOnce(ctx context.Context, objects store.Store, urls []string, gather func(context.Context) (Summary, error)) error {
	var failures []error
	versions := map[string]string{}
	for _, url := range urls {
		if object, err := objects.Get(ctx, url); err == nil || errors.Is(err, store.ErrNotFound) {
			versions[url] = object.Version
		} else {
			failures = append(failures, err)
		}
	}
	summary, err := gather(ctx)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(summary, "", "  ")
	if err != nil {
		return err
	}
	for _, url := range urls {
		if version, read := versions[url]; read {
			_, err := store.Write(ctx, objects, url, append(data, '\n'), version)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
