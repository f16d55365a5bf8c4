package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"rotator/pkg/pki"
)

// keypairs reads KEYSET=CERT_FILE,KEY_FILE, or KEYSET=FILE when one file holds both.
func keypairs(into *map[string]pki.Key) *value {
	return &value{kind: "keyset=cert,key", repeats: true, set: func(typed string) error {
		keyset, files, _ := strings.Cut(typed, "=")
		keyset = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(keyset)), "_", "-")
		certificateFile, keyFile, two := strings.Cut(files, ",")
		if !two {
			keyFile = certificateFile
		}
		if keyset == "" || certificateFile == "" || keyFile == "" {
			return errors.New("give KEYSET=CERT_FILE,KEY_FILE, such as kubernetes-ca=ca.crt,ca.key")
		}
		if _, twice := (*into)[keyset]; twice {
			return fmt.Errorf("%s was already given a keypair", keyset)
		}
		key, err := readKeypair(certificateFile, keyFile)
		if err != nil {
			return err
		}
		if *into == nil {
			*into = map[string]pki.Key{}
		}
		(*into)[keyset] = key
		return nil
	}}
}

func readKeypair(certificateFile, keyFile string) (pki.Key, error) {
	certificate, err := readPEMFile(certificateFile)
	if err != nil {
		return pki.Key{}, err
	}
	private, err := readPEMFile(keyFile)
	if err != nil {
		return pki.Key{}, err
	}
	key, err := pki.ParseKeypair(certificate, private)
	if err != nil && strings.Contains(string(private), "ENCRYPTED") {
		return key, errors.New("the private key has a passphrase; `openssl pkey -in FILE` prints it without one")
	}
	if err != nil {
		return key, fmt.Errorf("these are not a PEM certificate and its private key: %s", strings.TrimPrefix(err.Error(), "tls: "))
	}
	return key, nil
}

// largestPEMFile is room for a long chain with its text.
const largestPEMFile = 256 << 10

func readPEMFile(path string) ([]byte, error) {
	return readBounded(path, largestPEMFile, "a certificate or a key")
}

// readBounded asks for no size, because the file may be a pipe.
func readBounded(path string, largest int, what string) ([]byte, error) {
	file, err := os.Open(expandHome(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(largest)+1))
	if len(data) > largest {
		return nil, fmt.Errorf("%s is larger than %d KiB, too large for %s", file.Name(), largest>>10, what)
	}
	return data, err
}

// expandHome does what a shell does not do after an equals sign or a comma.
func expandHome(path string) string {
	path = strings.TrimSpace(path)
	if rest, found := strings.CutPrefix(path, "~/"); found {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}

func parsePath(typed string) (string, error) { return expandHome(typed), nil }
