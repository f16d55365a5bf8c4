package sidecar

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// largestAccessFile is the most that a Secret can hold.
const largestAccessFile = 1 << 20

// access is what the files of PostOptions held at one time.
type access struct {
	header http.Header
	roots  []byte // PEM
}

func (a access) sameHeaders(other access) bool {
	return maps.EqualFunc(a.header, other.header, slices.Equal)
}

// read names flags in its errors and never files, since a credential may have been typed for a file's name.
func (o PostOptions) read() (access, error) {
	a := access{header: http.Header{}}
	for _, typed := range o.HeaderFiles {
		if err := a.addHeaders(typed); err != nil {
			return a, fmt.Errorf("--post-header-file: %w", err)
		}
	}
	if o.TokenFile != "" {
		token, err := readLine(o.TokenFile)
		if err != nil {
			return a, fmt.Errorf("--post-token-file: %w", err)
		}
		a.header.Set("Authorization", "Bearer "+strings.TrimPrefix(strings.TrimSpace(token), "Bearer "))
	}
	if o.PasswordFile != "" {
		password, err := readLine(o.PasswordFile)
		if err != nil {
			return a, fmt.Errorf("--post-password-file: %w", err)
		}
		a.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(o.User+":"+password)))
	}
	if o.CAFile != "" {
		roots, err := readText(o.CAFile)
		if a.roots = []byte(roots); err == nil && !x509.NewCertPool().AppendCertsFromPEM(a.roots) {
			err = errors.New("the file holds no PEM certificate")
		}
		if err != nil {
			return a, fmt.Errorf("--post-ca-file: %w", err)
		}
	}
	return a, nil
}

// addHeaders reads NAME=FILE, whose file is the value, or FILE, whose lines are "Name: value".
func (a access) addHeaders(typed string) error {
	if name, path, named := strings.Cut(typed, "="); named && httpguts.ValidHeaderFieldName(name) {
		value, err := readLine(path)
		a.header.Add(name, strings.TrimSpace(value))
		return err
	}
	content, err := readText(typed)
	for i, line := range strings.Split(content, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, found := strings.Cut(line, ":")
		if name = strings.TrimSpace(name); !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("line %d is not `Name: value`; for a file that holds only the value, give NAME=FILE", i+1)
		}
		a.header.Add(name, strings.TrimSpace(value))
	}
	return err
}

func readLine(path string) (string, error) {
	content, err := readText(path)
	line := strings.Trim(content, "\r\n")
	if err == nil && !httpguts.ValidHeaderFieldValue(line) {
		err = errors.New("the file must hold one line of text")
	}
	return line, err
}

func readText(path string) (string, error) {
	var content []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, largestAccessFile+1))
	}
	text := strings.TrimPrefix(string(content), "\ufeff")
	switch failed, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return "", fmt.Errorf("cannot read the file: %w", failed.Err)
	case len(content) > largestAccessFile:
		return "", errors.New("the file is larger than 1 MiB")
	case strings.TrimSpace(text) == "":
		return "", errors.New("the file is empty")
	}
	return text, err
}
