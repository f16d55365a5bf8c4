package main

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestImageHoldsTheBinaryAndIsNotRoot(t *testing.T) {
	binary, err := os.ReadFile(os.Args[0])
	if _, unfit := architectureOf(binary); err != nil || unfit != nil {
		t.Skip("the test's own binary is the sample, and must be static and for Linux: ", err, unfit)
	}
	output := filepath.Join(t.TempDir(), "image.tar")
	if err := pack(os.Args[0], "localhost/rotator:test", output); err != nil {
		t.Fatal(err)
	}
	image, err := tarball.ImageFromPath(output, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Image(image); err != nil {
		t.Error(err)
	}
	config, err := image.ConfigFile()
	if err != nil || config.Config.User != "65532:65532" {
		t.Fatalf("config %+v, %v", config, err)
	}
	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	if err != nil {
		t.Fatal(err)
	}
	if content, _ := io.ReadAll(files); "/"+header.Name != config.Config.Entrypoint[0] || !bytes.Equal(content, binary) {
		t.Errorf("%s is not the entrypoint, or not the binary", header.Name)
	}
}

func TestOnlyALinuxProgramIsPacked(t *testing.T) {
	if err := pack("main.go", "localhost/rotator:test", filepath.Join(t.TempDir(), "image.tar")); err == nil {
		t.Error("a source file was packed")
	}
}
