package workloads

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"rotator/integration/lab/labtest"
)

const patience = 2 * time.Minute

// cluster is a lab that many scenarios share, each in a namespace of its own.
type cluster struct {
	lab     *labtest.Lab
	api     client.WithWatch
	rotator string
}

func startCluster(t testing.TB, options labtest.Options) *cluster {
	ctrllog.SetLogger(logr.Discard())
	options.NoWorkloads = true
	c := &cluster{rotator: labtest.Binary(t, "rotator"), lab: labtest.Start(t, options)}
	var err error
	c.api, err = client.NewWithWatch(c.lab.Admin, client.Options{})
	must(t, err)
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for got to return want.
func eventually[T comparable](t testing.TB, what string, want T, got func() T) {
	t.Helper()
	for deadline := time.Now().Add(patience); got() != want; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s: got %v, want %v", what, got(), want)
		}
	}
}

func expect[T comparable](t testing.TB, what string, want, got T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(stdout)
}

func decodeAll(t testing.TB, text string) (objects []*unstructured.Unstructured) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

func (s *space) kubeconfigOf(account string) string {
	granted, err := s.lab.Kube.CoreV1().ServiceAccounts(s.name).CreateToken(s.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(s.t, err)
	config, err := clientcmd.LoadFromFile(s.lab.Dir.Kubeconfig())
	must(s.t, err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: granted.Status.Token}
	}
	config.Contexts[config.CurrentContext].Namespace = s.name
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	must(s.t, clientcmd.WriteToFile(*config, path))
	return path
}
