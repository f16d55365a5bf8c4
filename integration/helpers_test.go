package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
)

// must returns a function that unwraps a result or fails the test.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func fileContent(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}

func putFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

// tempFile returns the path of a new file with this content.
func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	putFile(t, path, content)
	return path
}

func fileSHA256(t *testing.T, path string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(fileContent(t, path))))
}

// operatorsCluster is the load balancer and the proxy that the lab's kubeconfig names.
func operatorsCluster(t *testing.T, l *labtest.Lab) *api.Cluster {
	t.Helper()
	return must(clientcmd.LoadFromFile(l.Dir.Kubeconfig()))(t).Clusters[lab.ClusterName]
}
