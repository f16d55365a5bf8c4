package cli

import (
	"rotator/internal/credential"
)

const largestSuppliedFile = 1 << 20

// supplied reads a credential's new value as the flag is parsed, so that a bad file is refused before anything is asked of the cluster.
func supplied(into *map[string][]byte, file credential.File) *value {
	return &value{kind: "file", set: func(path string) error {
		data, err := readBounded(path, largestSuppliedFile, "a new "+file.Credential)
		if err != nil {
			return err
		}
		if data, err = file.Parse(data); err != nil {
			return err
		}
		if *into == nil {
			*into = map[string][]byte{}
		}
		(*into)[file.Credential] = data
		return nil
	}}
}
