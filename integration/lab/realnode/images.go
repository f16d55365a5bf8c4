package realnode

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	// ClientImage runs lab-client, and has busybox's commands.
	ClientImage = "localhost/lab/client:1"
	pauseImage  = "localhost/lab/pause:1"
)

const imageConfig = `{"architecture": %q, "os": "linux",
"config": {"Entrypoint": %s, "Env": ["PATH=/bin:/"]}, "rootfs": {"type": "layers", "diff_ids": %s}}`

// archive is a tar file in memory, where writing cannot fail.
type archive struct {
	bytes.Buffer
	writer *tar.Writer
}

func (a *archive) add(header tar.Header, content []byte) {
	if a.writer == nil {
		a.writer = tar.NewWriter(&a.Buffer)
	}
	header.Size = int64(len(content))
	_ = a.writer.WriteHeader(&header)
	_, _ = a.writer.Write(content)
}

// addBlob adds a file that is named by its digest, and returns the name.
func (a *archive) addBlob(content []byte) string {
	name := fmt.Sprintf("%x", sha256.Sum256(content))
	a.add(tar.Header{Name: name, Mode: 0o644}, content)
	return name
}

func (a *archive) finish() []byte {
	_ = a.writer.Close()
	return a.Bytes()
}

func (a *archive) addProgram(name, source string) error {
	if err := checkStatic(source); err != nil {
		return err
	}
	content, err := os.ReadFile(source)
	a.add(tar.Header{Name: name, Mode: 0o755}, content)
	return err
}

// manifest is one image in the format of `docker save`.
type manifest struct {
	Config           string
	RepoTags, Layers []string
}

func (a *archive) addImage(name string, entrypoint []string, layers ...string) manifest {
	var digests []string
	for _, layer := range layers {
		digests = append(digests, "sha256:"+layer)
	}
	entrypointJSON, _ := json.Marshal(entrypoint)
	digestsJSON, _ := json.Marshal(digests)
	config := a.addBlob(fmt.Appendf(nil, imageConfig, runtime.GOARCH, entrypointJSON, digestsJSON))
	return manifest{Config: config, RepoTags: []string{name}, Layers: layers}
}

// WriteImages writes the archive that every node imports. Each image holds busybox,
// and each of the extra ones a static binary too, which is its entrypoint and lies in /.
func WriteImages(path string, extra map[string]string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	binaries := map[string]string{ClientImage: filepath.Join(filepath.Dir(self), "lab-client")}
	maps.Copy(binaries, extra)

	var images archive
	base, err := busyboxLayer()
	if err != nil {
		return err
	}
	baseLayer := images.addBlob(base)
	// The shell reaps the orphans of a pod that shares its process namespace.
	manifests := []manifest{images.addImage(pauseImage, []string{"sh", "-c", "while true; do sleep 86400; done"}, baseLayer)}
	for name, binary := range binaries {
		var layer archive
		if err := layer.addProgram(filepath.Base(binary), binary); err != nil {
			return err
		}
		manifests = append(manifests, images.addImage(name, []string{"/" + filepath.Base(binary)}, baseLayer, images.addBlob(layer.finish())))
	}
	index, err := json.Marshal(manifests)
	if err != nil {
		return err
	}
	images.add(tar.Header{Name: "manifest.json", Mode: 0o644}, index)
	return os.WriteFile(path, images.finish(), 0o600)
}

func busyboxLayer() ([]byte, error) {
	var layer archive
	layer.add(tar.Header{Name: "bin/", Mode: 0o755}, nil)
	layer.add(tar.Header{Name: "tmp/", Mode: 0o1777}, nil)
	if err := layer.addProgram("bin/busybox", busybox); err != nil {
		return nil, err
	}
	commands, err := exec.Command(busybox, "--list").Output()
	for command := range strings.FieldsSeq(string(commands)) {
		if command != "busybox" {
			layer.add(tar.Header{Name: "bin/" + command, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}, nil)
		}
	}
	return layer.finish(), err
}
