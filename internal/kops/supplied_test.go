package kops_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"rotator/internal/kops"
)

// suppliedFile is stored as want, or refused with an error that has the cause.
type suppliedFile struct{ file, want, cause string }

func expectParsed(t *testing.T, parse func([]byte) ([]byte, error), secret string, files map[string]suppliedFile) {
	for name, test := range files {
		t.Run(name, func(t *testing.T) {
			got, err := parse([]byte(test.file))
			if string(got) != test.want || (err == nil) != (test.cause == "") {
				t.Fatalf("got %d bytes, want %d: %v", len(got), len(test.want), err)
			}
			if err != nil && (!strings.Contains(err.Error(), test.cause) || strings.Contains(err.Error(), secret)) {
				t.Errorf("want an error that says %q and quotes nothing: %v", test.cause, err)
			}
		})
	}
}

func asUTF16(t *testing.T, text string) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	check(t, err)
	return encoded
}

func TestParseSSHPublicKey(t *testing.T) {
	line := func(public crypto.PublicKey) string {
		key, err := ssh.NewPublicKey(public)
		check(t, err)
		return string(ssh.MarshalAuthorizedKey(key))
	}
	rsaOf := func(bits uint) string {
		return line(&rsa.PublicKey{N: new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), bits), big.NewInt(1)), E: 65537})
	}
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	curve, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	key, privateFile := line(public), string(pem.EncodeToMemory(block))
	bare := strings.TrimSpace(key)

	expectParsed(t, kops.ParseSSHPublicKey, strings.Split(privateFile, "\n")[3], map[string]suppliedFile{
		"clean":              {file: key, want: key},
		"RSA":                {file: rsaOf(3072), want: rsaOf(3072)},
		"with a comment":     {file: bare + " Zoë's laptop", want: key},
		"from Windows":       {file: "\ufeff" + bare + "\r\n", want: key},
		"from PowerShell":    {file: asUTF16(t, bare+"\r\n"), want: key},
		"under a title":      {file: "The key for 2027\n\n  " + key, want: key},
		"empty":              {file: " \n", cause: "empty"},
		"too large":          {file: key + strings.Repeat("#", 64<<10), cause: "larger than 64 KiB"},
		"private":            {file: privateFile, cause: "private key"},
		"public and private": {file: key + privateFile, cause: "private key"},
		"PuTTY's private":    {file: "PuTTY-User-Key-File-3: ssh-ed25519\n", cause: "private key"},
		"PuTTY's public":     {file: "---- BEGIN SSH2 PUBLIC KEY ----\n", cause: "ssh-keygen -i"},
		"cut short":          {file: key[:60], cause: "no whole public SSH key"},
		"wrapped":            {file: key[:60] + "\n" + key[60:], cause: "no whole public SSH key"},
		"with options":       {file: `from="10.0.0.1" ` + key, cause: "options"},
		"two":                {file: key + rsaOf(2048), cause: "several keys"},
		"two, with CR":       {file: bare + "\r" + rsaOf(2048), cause: "several keys"},
		"ECDSA":              {file: line(&curve.PublicKey), cause: "ecdsa-sha2-nistp256"},
		"weak":               {file: rsaOf(1024), cause: "1024 bits"},
		"too long for EC2":   {file: rsaOf(16384), cause: "16384 bits"},
	})
}

func TestParseDockerConfig(t *testing.T) {
	password := rand.Text()
	with := func(login string) string { return "{\n\"auths\": {\"r.example\": " + login + "}\n}\n" }
	auth := func(encoding *base64.Encoding, text string) string {
		return with(`{"auth": "` + encoding.EncodeToString([]byte(text)) + `"}`)
	}
	clean, unpadded := auth(base64.StdEncoding, "ci:"+password), auth(base64.RawStdEncoding, "ci:"+password)
	keyAsPassword := with(`{"username": "_json_key", "password": "BEGIN PRIVATE KEY ` + password + `"}`)
	helped := `{"auths": {"r.example": {}}, "credHelpers": {"r.example": "ecr-login"}}`

	expectParsed(t, kops.ParseDockerConfig, password, map[string]suppliedFile{
		"clean":             {file: clean, want: clean},
		"unpadded":          {file: unpadded, want: unpadded},
		"a key as password": {file: keyAsPassword, want: keyAsPassword},
		"with a helper":     {file: helped, want: helped},
		"from Windows":      {file: "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), want: clean},
		"from PowerShell":   {file: asUTF16(t, clean), want: clean},
		"empty":             {cause: "empty"},
		"too large":         {file: clean + strings.Repeat(" ", 1<<20), cause: "larger than 1024 KiB"},
		"a bare word":       {file: with(password), cause: "not valid JSON, at line 2"},
		"two":               {file: clean + clean, cause: "not valid JSON, at line 4"},
		"a private key":     {file: "-----BEGIN PRIVATE KEY-----\n" + password, cause: "private key"},
		"null":              {file: "null", cause: `"auths"`},
		"no logins":         {file: `{"auths": {}}`, cause: `"auths"`},
		"a Secret":          {file: `{"kind": "Secret", "data": {".dockerconfigjson": "` + password + `"}}`, cause: `"auths"`},
		"a login as text":   {file: with(`"` + password + `"`), cause: `"auths"`},
		"in a keychain":     {file: `{"auths": {"r.example": {}}, "credsStore": "desktop"}`, cause: `"r.example" has neither`},
		"not base64":        {file: with(`{"auth": "ci:` + password + `"}`), cause: "USER:PASSWORD in base64"},
		"with no user":      {file: auth(base64.StdEncoding, password), cause: "USER:PASSWORD in base64"},
	})
}
