// Image packs rotator's binary into a container image, with no daemon and no base image.
package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// nonRoot is the user and group that the chart's pods run as too.
const nonRoot = "65532:65532"

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

func main() {
	binary := flag.String("binary", "", "rotator, built for Linux without cgo")
	tag := flag.String("tag", "", "the image's name")
	output := flag.String("output", "", "the archive to write, in the format of `docker save`")
	flag.Parse()
	if err := pack(*binary, *tag, *output); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

// pack gives the same archive for the same binary, since nothing in it has a time.
func pack(binary, tagText, output string) error {
	tag, err := name.NewTag(tagText)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	architecture, err := architectureOf(content)
	if err != nil {
		return fmt.Errorf("%s: %w", binary, err)
	}
	layer, err := layerOf(content)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/rotator"}, User: nonRoot},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(output, tag, image)
}

func architectureOf(binary []byte) (string, error) {
	program, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil || architectures[program.Machine] == "" {
		return "", errors.New("it is not a Linux program for amd64 or arm64")
	}
	if slices.ContainsFunc(program.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP }) {
		return "", errors.New("it needs a C library, which the image lacks: build it with CGO_ENABLED=0")
	}
	return architectures[program.Machine], nil
}

func layerOf(binary []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	if err := files.WriteHeader(&tar.Header{Name: "rotator", Mode: 0o555, Size: int64(len(binary))}); err != nil {
		return nil, err
	}
	if _, err := files.Write(binary); err != nil {
		return nil, err
	}
	if err := files.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
}
