package kops_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"rotator/internal/kops"
)

func TestCompressedUserDataHasALimit(t *testing.T) {
	for padding, refused := range map[int]bool{200 << 10: false, 8 << 20: true} {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		fmt.Fprint(packer, "NodeupConfigHash: abc\n#", strings.Repeat(" ", padding))
		check(t, packer.Close())
		_, err := kops.ParseUserData(fmt.Appendf(nil, `echo "%s" | base64 -d | gzip -d > conf/kube_env.yaml`, base64.StdEncoding.EncodeToString(packed.Bytes())))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "more than 256 KiB") {
			t.Errorf("with %d bytes: %v", padding, err)
		}
	}
}
