package kops_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"rotator/internal/kops"
)

func TestUserDataSettingsNameWhatDiffersButForKeys(t *testing.T) {
	const userData = `#!/bin/bash
NODEUP_URL_AMD64=https://example.com/1.35.1/nodeup
export S3_SECRET_ACCESS_KEY=first-secret
ENDOFAKEY=
cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'
APIServerIPs: [10.0.0.1]
ConfigServer: {CACertificates: old-ca, servers: [controller]}
NodeupConfigHash: old-hash
__EOF_KUBE_ENV
`
	before, err := kops.ParseUserData([]byte(userData))
	check(t, err)
	for _, test := range []struct{ old, with, want string }{
		{"old-", "new-", ""},
		{"\n", "\r\n", ""},
		{"bash\n", "bash \n\n", ""},
		{"1.35.1", "1.36.2", "the release of nodeup, which is kOps' own"},
		{"first-secret", "second-secret", "S3_SECRET_ACCESS_KEY in the user data"},
		{"ENDOFAKEY", "ENDOFANOTHER", "the scripts in the user data"},
		{"10.0.0.1", "10.0.0.2", "APIServerIPs in the user data"},
		{"controller", "other", "ConfigServer in the user data"},
	} {
		after, err := kops.ParseUserData([]byte(strings.ReplaceAll(userData, test.old, test.with)))
		check(t, err)
		maps.DeleteFunc(after.Settings, func(name, digest string) bool { return before.Settings[name] == digest })
		if got := strings.Join(slices.Sorted(maps.Keys(after.Settings)), "; "); got != test.want {
			t.Errorf("with %q: %q differs, want %q", test.with, got, test.want)
		}
	}
}

func TestConfigSettingsCoverAllButKeys(t *testing.T) {
	const config = `
CAs: {kubernetes-ca: old-ca}
KeypairIDs: {kubernetes-ca: old-id}
APIServerConfig: {ServiceAccountPublicKeys: old-keys, EncryptionConfigSecretHash: old-hash, ClusterDNSDomain: cluster.local}
Hooks: [unknown]
`
	settings := func(old, with string) string {
		parsed, err := kops.ParseNodeupConfig([]byte(strings.ReplaceAll(config, old, with)))
		check(t, err)
		return parsed.Settings
	}
	if before := settings("", ""); settings("old-", "new-") != before || settings("unknown", "other") == before || settings(".local", ".test") == before {
		t.Error("the digest must change with every field but the keys")
	}
	// Checkpoints hold it, so another digest would look like a change to every rotation under way.
	if got := settings("", ""); got != "72f055f063e251fd" {
		t.Errorf("the digest is now %s", got)
	}
}
