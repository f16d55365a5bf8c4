package workloads

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"rotator/integration/lab/labtest"
)

const (
	chart    = "../../deploy/helm/rotator"
	patience = 2 * time.Minute
)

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

func helm(t testing.TB) string {
	paths, _ := filepath.Glob("../../.tools/helm-*/bin/helm")
	if len(paths) == 0 {
		t.Fatal("Helm is not in .tools: run `make tools`")
	}
	return paths[len(paths)-1]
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
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if must(t, err); object.Object != nil {
			objects = append(objects, object)
		}
	}
}

// release is the chart, installed but for its Deployment. Its replicas run as
// processes, with the chart's arguments and its service account's token.
type release struct {
	*space
	args       []string
	kubeconfig string
	webhook    *unstructured.Unstructured // not installed, since it names a Service
}

func (s *space) install(values ...string) *release {
	args := []string{"template", "rotator", chart, "--namespace", s.name, "--set", "image.repository=unused"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	r := &release{space: s}
	for _, object := range decodeAll(s.t, output(s.t, exec.Command(helm(s.t), args...))) {
		switch object.GetKind() {
		case "Deployment":
			var deployment appsv1.Deployment
			must(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
			r.args = deployment.Spec.Template.Spec.Containers[0].Args
		case "MutatingWebhookConfiguration":
			r.webhook = object
		default:
			must(s.t, s.api.Create(s.t.Context(), object))
		}
	}
	r.kubeconfig = s.kubeconfigOf("rotator")
	return r
}

// installHere confines the controller to the scenario's namespace.
func (s *space) installHere(values ...string) *release {
	return s.install(append(values, "scope.namespaces={"+s.name+"}")...)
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

// process is a program that ends with its test.
type process struct {
	t       testing.TB
	command *exec.Cmd
	logPath string
	kill    func() // as by kill -9
	metrics string
}

func startProcess(t testing.TB, env []string, program string, args ...string) *process {
	p := &process{t: t, command: exec.Command(program, args...), logPath: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logPath)
	must(t, err)
	defer log.Close()
	p.command.Stdout, p.command.Stderr = log, log
	p.command.Env = append(env, "AWS_EC2_METADATA_DISABLED=true")
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, p.command.Start())
	p.kill = sync.OnceFunc(func() { _ = errors.Join(p.command.Process.Kill(), p.command.Wait()) })
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			log := p.log()
			t.Logf("the log of %s ends:\n%s", filepath.Base(program), log[max(0, len(log)-6000):])
		}
	})
	return p
}

func (p *process) log() string {
	content, _ := os.ReadFile(p.logPath)
	return string(content)
}

// start returns once the replica is ready. The test fails if the chart's rights fall short, or a value is logged.
func (r *release) start(extra ...string) *process {
	health, metrics := freeAddress(r.t), freeAddress(r.t)
	args := append(append([]string{}, r.args...), "--health-address="+health, "--metrics-address="+metrics, "--collect-every=1s")
	p := startProcess(r.t, []string{"KUBECONFIG=" + r.kubeconfig}, r.rotator, append(args, extra...)...)
	p.metrics = metrics
	r.t.Cleanup(func() {
		for _, word := range []string{"forbidden: User", "panic", secretMark} {
			if strings.Contains(p.log(), word) {
				r.t.Errorf("the controller's log has %q", word)
			}
		}
	})
	eventually(r.t, "/readyz", "ok", func() string { return httpGet(health + "/readyz") })
	return p
}

// metric returns a sample's value as it is printed.
func (p *process) metric(name string) string {
	_, rest, _ := strings.Cut(httpGet(p.metrics+"/metrics"), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func httpGet(address string) string {
	response, err := http.Get("http://" + address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

var nextPort = struct {
	sync.Mutex
	number int
}{number: 20000 + os.Getpid()%100*100}

// freeAddress stays below the ephemeral ports, which an outgoing connection could take meanwhile.
func freeAddress(t testing.TB) string {
	nextPort.Lock()
	defer nextPort.Unlock()
	for ; nextPort.number < 32000; nextPort.number++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", nextPort.number)); err == nil {
			defer listener.Close()
			nextPort.number++
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}
