package kops

import "testing"

// User data that parses without a config hash would make its machine look current.
func FuzzUserData(f *testing.F) {
	f.Add([]byte("cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\nNodeupConfigHash: abc\nConfigServer: {CACertificates: x}\n__EOF_KUBE_ENV\n"))
	f.Add([]byte("cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\r\nConfigServer: [1]\r\n__EOF_KUBE_ENV"))
	f.Add([]byte(`echo "H4sIAAAAAAAA" | base64 -d | gzip -d > conf/kube_env.yaml`))
	f.Fuzz(func(t *testing.T, userData []byte) {
		if boot, err := ParseUserData(userData); (err == nil) != (boot.ConfigHash != "") {
			t.Errorf("the hash is %q, and the error %v", boot.ConfigHash, err)
		}
	})
}
