package kops_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"rotator/internal/kops"
)

const encryptionConfig = `kind: EncryptionConfiguration
apiVersion: apiserver.config.k8s.io/v1
resources:
- resources: [events]
  providers:
  - identity: {}
- resources: [secrets, "*.apps"]
  providers:
  - aescbc:
      keys: [{name: first, secret: eA==}]
  - secretbox:
      keys: [{name: older, secret: eA==}]
  - identity: {}
- resources: [configmaps]
  providers:
  - kms: {name: vault}
`

func TestANewEncryptionKeyTakesItsPlace(t *testing.T) {
	resources, err := kops.EncryptedResources([]byte(encryptionConfig))
	if err != nil || !slices.Equal(resources, []string{"secrets", "*.apps"}) {
		t.Errorf("covered: %v, %v", resources, err)
	}
	for place, want := range map[kops.KeyPlace]string{
		kops.ReadsOnly: "identity first added older identity vault",
		kops.Writes:    "identity added first older identity vault",
		kops.Alone:     "identity added identity vault",
	} {
		config, err := kops.WithEncryptionKey([]byte(encryptionConfig), kops.EncryptionKey{Name: "added", Secret: []byte("x")}, place)
		check(t, err)
		if got := strings.Join(regexp.MustCompile(`identity|first|added|older|vault`).FindAllString(string(config), -1), " "); got != want {
			t.Errorf("place %d: got %s, want %s", place, got, want)
		}
	}
}

func TestAMalformedEncryptionConfigIsNotQuoted(t *testing.T) {
	for _, config := range []string{"resources: [{providers: []}]", "secret: *hidden", "resources: hidden"} {
		if _, err := kops.EncryptedResources([]byte(config)); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q gave %v", config, err)
		}
	}
}
