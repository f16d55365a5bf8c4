package history

import (
	"context"
	"encoding/json"
	"fmt"
)

// version is that of the files of refusals and of evictions.
const version = 1

// read decodes one of those files, and returns the store's version of it.
func read[File any](ctx context.Context, r Records, url string) (file File, stored string, _ error) {
	object, err := r.Store.Get(ctx, url)
	if err != nil {
		return file, "", err
	}
	var header struct{ Version int }
	if json.Unmarshal(object.Data, &header) == nil && header.Version > version {
		return file, "", fmt.Errorf("%s has format version %d, and this rotator reads up to %d", url, header.Version, version)
	}
	if header.Version < 1 || json.Unmarshal(object.Data, &file) != nil {
		return file, "", fmt.Errorf("%s is damaged", url)
	}
	return file, object.Version, nil
}
