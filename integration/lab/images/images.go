// Package images writes the container images that real kubelets run, since the lab can pull none.
package images

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	// Client runs lab-client, and has busybox's commands.
	Client = "localhost/lab/client:1"
	// Pause holds a pod's namespaces.
	Pause = "localhost/lab/pause:1"
	// Busybox is the program that both are built on.
	Busybox = "/bin/busybox"
)

const imageConfig = `{"architecture": %q, "os": "linux",
"config": {"Entrypoint": %s, "Env": %s}, "rootfs": {"type": "layers", "diff_ids": %s}}`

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
	if err := CheckStatic(source); err != nil {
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

func (a *archive) addImage(name string, entrypoint, env []string, layers ...string) manifest {
	var digests []string
	for _, layer := range layers {
		digests = append(digests, "sha256:"+layer)
	}
	entrypointJSON, _ := json.Marshal(entrypoint)
	envJSON, _ := json.Marshal(env)
	digestsJSON, _ := json.Marshal(digests)
	config := a.addBlob(fmt.Appendf(nil, imageConfig, runtime.GOARCH, entrypointJSON, envJSON, digestsJSON))
	return manifest{Config: config, RepoTags: []string{name}, Layers: layers}
}

// Linked is an image of nothing but symbolic links, to programs that the runtime mounts into every container.
// A hundred megabytes are thus neither unpacked on each machine nor held in memory once for each.
type Linked struct {
	Name            string
	Entrypoint, Env []string
	// Links maps each path to its target.
	Links map[string]string
}

func (l Linked) layer() []byte {
	var layer archive
	layer.add(tar.Header{Name: "tmp/", Mode: 0o1777}, nil)
	for _, path := range slices.Sorted(maps.Keys(l.Links)) {
		layer.add(tar.Header{Name: path[1:], Typeflag: tar.TypeSymlink, Linkname: l.Links[path], Mode: 0o777}, nil)
	}
	return layer.finish()
}

// Write writes the archive that every machine imports. Each of the extra images holds busybox
// and a static binary, which is its entrypoint and lies in /.
func Write(path string, extra map[string]string, linked ...Linked) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	binaries := map[string]string{Client: filepath.Join(filepath.Dir(self), "lab-client")}
	maps.Copy(binaries, extra)

	var images archive
	base, err := busyboxLayer()
	if err != nil {
		return err
	}
	baseLayer := images.addBlob(base)
	env := []string{"PATH=/bin:/"}
	// The shell reaps the orphans of a pod that shares its process namespace.
	manifests := []manifest{images.addImage(Pause, []string{"sh", "-c", "while true; do sleep 86400; done"}, env, baseLayer)}
	for name, binary := range binaries {
		var layer archive
		if err := layer.addProgram(filepath.Base(binary), binary); err != nil {
			return err
		}
		manifests = append(manifests, images.addImage(name, []string{"/" + filepath.Base(binary)}, env, baseLayer, images.addBlob(layer.finish())))
	}
	for _, image := range linked {
		manifests = append(manifests, images.addImage(image.Name, image.Entrypoint, image.Env, images.addBlob(image.layer())))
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
	if err := layer.addProgram("bin/busybox", Busybox); err != nil {
		return nil, err
	}
	commands, err := exec.Command(Busybox, "--list").Output()
	for command := range strings.FieldsSeq(string(commands)) {
		if command != "busybox" {
			layer.add(tar.Header{Name: "bin/" + command, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}, nil)
		}
	}
	return layer.finish(), err
}

// CheckStatic refuses a binary that needs libraries, which no image has.
func CheckStatic(binary string) error {
	file, err := elf.Open(binary)
	if err != nil {
		return fmt.Errorf("reading %s for an image: %w", binary, err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("an image needs a statically linked binary, and %s is not one", binary)
	}
	return nil
}
