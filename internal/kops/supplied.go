package kops

import (
	"bytes"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	largestSSHKeyFile   = 64 << 10
	largestDockerConfig = 1 << 20

	fewestRSABits, mostRSABits = 2048, 8192 // EC2 imports no more than 2,048 characters
)

// ParseSSHPublicKey returns a file's one key as kOps stores it, without its comment. Its errors quote nothing.
func ParseSSHPublicKey(file []byte) ([]byte, error) {
	text, err := textOf(file, largestSSHKeyFile)
	switch {
	case err != nil:
		return nil, err
	case isPrivateKey(text):
		return nil, errors.New("it holds a private key; give the public one, whose name usually ends in .pub")
	case bytes.Contains(text, []byte("PUBLIC KEY")) && bytes.Contains(text, []byte("BEGIN ")):
		return nil, errors.New("it is not in OpenSSH's form of one line; `ssh-keygen -i` converts it")
	}
	key, _, options, rest, err := ssh.ParseAuthorizedKey(text)
	if err != nil {
		return nil, errors.New("it has no whole public SSH key, which is one line that begins with ssh-ed25519 or ssh-rsa")
	}
	if len(options) > 0 {
		return nil, errors.New("it has options or other text before the key, which EC2 cannot keep")
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey(rest); err == nil {
		return nil, errors.New("it has several keys, and kOps takes one")
	}
	switch key.Type() {
	case ssh.KeyAlgoED25519:
	case ssh.KeyAlgoRSA:
		if bits := key.(ssh.CryptoPublicKey).CryptoPublicKey().(*rsa.PublicKey).N.BitLen(); bits < fewestRSABits || bits > mostRSABits {
			return nil, fmt.Errorf("its RSA key has %d bits, and needs %d to %d", bits, fewestRSABits, mostRSABits)
		}
	default:
		return nil, fmt.Errorf("its key is of the type %s, and EC2 imports only ssh-ed25519 and ssh-rsa", key.Type())
	}
	return ssh.MarshalAuthorizedKey(key), nil
}

// ParseDockerConfig returns a config.json that machines can log in with. Its errors quote only a registry's name.
func ParseDockerConfig(file []byte) ([]byte, error) {
	text, err := textOf(file, largestDockerConfig)
	if err != nil {
		return nil, err
	}
	var config struct {
		Auths       map[string]dockerLogin
		CredHelpers map[string]string
	}
	err = json.Unmarshal(text, &config)
	switch syntax, isSyntax := errors.AsType[*json.SyntaxError](err); {
	case isSyntax && isPrivateKey(text) && !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		return nil, errors.New("it holds a private key, and not a Docker config.json")
	case isSyntax:
		return nil, fmt.Errorf("it is not valid JSON, at line %d", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")))
	case err != nil || len(config.Auths)+len(config.CredHelpers) == 0:
		return nil, errors.New(`it is not a Docker config.json, which has a login for each registry under "auths"`)
	}
	for _, registry := range slices.Sorted(maps.Keys(config.Auths)) {
		login := config.Auths[registry]
		if flaw := login.flaw(); flaw != "" && (login.Auth != "" || config.CredHelpers[registry] == "") {
			return nil, fmt.Errorf("its entry for %.100q %s", registry, flaw)
		}
	}
	return text, nil
}

type dockerLogin struct{ Auth, Username, Password string }

// flaw says why a kubelet could not use a login, or "". One bad "auth" makes it ignore the whole file.
func (l dockerLogin) flaw() string {
	if l.Auth == "" {
		if l.Username == "" || l.Password == "" {
			return `has neither "auth" nor a username and password; with a "credsStore", Docker keeps those outside the file`
		}
		return ""
	}
	encoding := base64.RawStdEncoding
	if strings.HasSuffix(strings.TrimSpace(l.Auth), "=") {
		encoding = base64.StdEncoding
	}
	if decoded, err := encoding.DecodeString(l.Auth); err != nil || !bytes.Contains(decoded, []byte(":")) {
		return `has an "auth" that is not USER:PASSWORD in base64`
	}
	return ""
}

// textOf gives a file as UTF-8 with Unix line ends.
func textOf(file []byte, limit int) ([]byte, error) {
	if len(file) > limit {
		return nil, fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		err = errors.New("it is empty")
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))), err
}

func isPrivateKey(text []byte) bool {
	return bytes.Contains(text, []byte("PRIVATE KEY")) || bytes.Contains(text, []byte("PuTTY-User-Key-File"))
}
