package realmachine

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/state"
)

const doNothing = "#!/bin/sh\n"

// stubAsset stands for a file that nodeup would download. The programs that a machine really runs are in /lab.
func stubAsset(name string) []byte {
	if !strings.HasSuffix(name, "gz") {
		return []byte(doNothing)
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	_ = tar.NewWriter(compressor).Close() // writing to memory cannot fail
	_ = compressor.Close()
	return archive.Bytes()
}

func serveAsset(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(stubAsset(r.URL.Path)) }

// withStubAssets makes a nodeupconfig.yaml name stubs, and no images. The true files are on the internet,
// and their hashes are compiled into kOps.
func withStubAssets(config []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := yaml.Unmarshal(config, &fields); err != nil {
		return nil, err
	}
	var byArchitecture map[string][]string
	if err := json.Unmarshal(fields["Assets"], &byArchitecture); err != nil {
		return nil, fmt.Errorf("reading the assets of a nodeupconfig.yaml: %w", err)
	}
	for _, assets := range byArchitecture {
		for i, asset := range assets {
			first, _, _ := strings.Cut(asset, ",")
			name := path.Base(first)
			assets[i] = fmt.Sprintf("%x@http://%s/%s", sha256.Sum256(stubAsset(name)), assetsAddress, name)
		}
	}
	fields["Assets"], _ = json.Marshal(byArchitecture)
	delete(fields, "images")
	return yaml.Marshal(fields)
}

// pinStubAssets makes a kube_env.yaml pin what withStubAssets makes of a configuration, if it pinned the original.
// Outdated user data thus still fails in nodeup's own check.
func pinStubAssets(kubeEnv, config []byte) ([]byte, error) {
	stubbed, err := withStubAssets(config)
	return bytes.Replace(kubeEnv, []byte(state.Hash(config)), []byte(state.Hash(stubbed)), 1), err
}
