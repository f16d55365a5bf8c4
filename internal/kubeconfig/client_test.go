package kubeconfig

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

// piped is a file that can be read once, as from <(command) in a shell.
func piped(t *testing.T, content string) string {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	defer writer.Close()
	fmt.Fprint(writer, content)
	return fmt.Sprint("/dev/fd/", reader.Fd())
}

func TestServers(t *testing.T) {
	const config = "current-context: c\ncontexts: [{name: c, context: {cluster: k, namespace: shop}}]\nclusters: [{name: k, cluster: {server: %q}}]\n"
	for server, want := range map[string]string{
		"https://api.example.com":                   "https://api.example.com : shop",
		"api.example.com:6443":                      "api.example.com:6443 : shop",
		"https://gate.example.com:8443/k8s/me@prod": "https://gate.example.com:8443/k8s/me@prod : shop",
		"https://me:word@api.example.com?token=1":   "https://api.example.com me:word shop",
		"https://me:12/34@api.example.com":          "the server is not a URL",
	} {
		found, namespace, err := Client(piped(t, fmt.Sprintf(config, server)), &clientcmd.ConfigOverrides{})
		if err == nil && fmt.Sprintf("%s %s:%s %s", found.Host, found.Username, found.Password, namespace) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %s", server, found, err, want)
		}
	}
}

func TestWhyAFileCannotBeRead(t *testing.T) {
	for path, want := range map[string]string{
		t.TempDir():             "is a directory",
		t.TempDir() + "/absent": "no such file or directory",
		piped(t, "users: [{name: u}, {name: u}]"): `the user "u" is listed twice`,
	} {
		if _, err := Load(path); err == nil || !strings.HasSuffix(err.Error(), path+": "+want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
