package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	kopspki "k8s.io/kops/pkg/pki"

	"rotator/integration/lab/labtest"
)

const addonCA, addonLeaf = "hook.addons.k8s.io-ca", "hook-cert"

// addonObjects takes a URL and a CA bundle.
const addonObjects = `
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: hook, namespace: kube-system}
  spec:
    replicas: 2
    selector: {matchLabels: {app: hook}}
    template:
      metadata: {labels: {app: hook}}
      spec:
        automountServiceAccountToken: false
        tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
        containers: [{name: hook, image: hook, volumeMounts: [{name: tls, mountPath: /tls}]}]
        volumes: [{name: tls, secret: {secretName: ` + addonLeaf + `}}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: hook}
  webhooks:
  - name: hook.example.com
    sideEffects: None
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    clientConfig: {url: %q, caBundle: %s}
    objectSelector: {matchLabels: {hooked: "yes"}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
`

// addon is a webhook under a CA as kOps makes it. The test serves it for simulated pods, each of which
// keeps the certificate that it started with, and for one more server that loads every change at once.
type addon struct {
	t *testing.T
	l *labtest.Lab

	mu         sync.Mutex
	served     map[types.UID]*tls.Certificate // by pod; "" is the server that reloads
	only       *tls.Certificate
	handshakes int
}

// oneCA is the keystore of kOps' own issuing code.
type oneCA struct {
	certificate *kopspki.Certificate
	key         *kopspki.PrivateKey
}

func (ca oneCA) FindPrimaryKeypair(context.Context, string) (*kopspki.Certificate, *kopspki.PrivateKey, error) {
	return ca.certificate, ca.key, nil
}

func installAddon(t *testing.T, l *labtest.Lab) *addon {
	a := &addon{t: t, l: l, served: map[types.UID]*tls.Certificate{}}
	var ca oneCA
	issue := func(secret string, request kopspki.IssueCertRequest) oneCA {
		certificate, key, _, err := kopspki.IssueCert(t.Context(), &request, ca)
		if err != nil {
			t.Fatal(err)
		}
		data := map[string][]byte{"tls.crt": must(certificate.AsBytes())(t), "tls.key": must(key.AsBytes())(t)}
		if ca.certificate != nil {
			data["ca.crt"] = must(ca.certificate.AsBytes())(t)
		}
		must(l.Kube.CoreV1().Secrets("kube-system").Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: secret}, Type: corev1.SecretTypeTLS, Data: data,
		}, metav1.CreateOptions{}))(t)
		return oneCA{certificate, key}
	}
	name := strings.TrimSuffix(addonCA, "-ca")
	ca = issue(addonCA, kopspki.IssueCertRequest{Type: "ca", Subject: pkix.Name{CommonName: name}, AlternateNames: []string{name}})
	issue(addonLeaf, kopspki.IssueCertRequest{Signer: name, Type: "server", Subject: pkix.Name{CommonName: "hook"}, AlternateNames: []string{"127.0.0.1"}})
	a.served[""] = a.certificate()

	server := httptest.NewUnstartedServer(http.HandlerFunc(admit))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.SetKeepAlivesEnabled(false) // so that every request is a handshake
	server.TLS = &tls.Config{GetConfigForClient: a.nextServer}
	server.StartTLS()
	t.Cleanup(server.Close)
	apply(t, l, fmt.Sprintf(addonObjects, server.URL, base64.StdEncoding.EncodeToString(a.secret(addonCA)["tls.crt"])))
	l.MustRun("kubectl", "rollout", "status", "-n", "kube-system", "deployment/hook", "--timeout=1m")
	l.Eventually(time.Minute, func() error {
		err := a.ask(t.Context())
		if err == nil && a.handshakeCount() == 0 {
			err = io.ErrNoProgress
		}
		return err
	})
	return a
}

func admit(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(r.Body).Decode(&review) == nil {
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}})
	}
}

func (a *addon) nextServer(*tls.ClientHelloInfo) (*tls.Config, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handshakes++
	certificate := a.only
	if certificate == nil {
		certificate = a.served[slices.Sorted(maps.Keys(a.served))[a.handshakes%len(a.served)]]
	}
	return &tls.Config{Certificates: []tls.Certificate{*certificate}, SessionTicketsDisabled: true}, nil
}

func (a *addon) handshakeCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.handshakes
}

// follow keeps the servers in step with the pods and the Secret.
func (a *addon) follow() {
	note := func(object any, exists bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if secret, is := object.(*corev1.Secret); is && secret.Name == addonLeaf {
			pair, _ := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"]) // a bad one fails the handshakes
			a.served[""] = &pair
		}
		switch pod, is := object.(*corev1.Pod); {
		case !is || pod.Labels["app"] != "hook":
		case !exists:
			delete(a.served, pod.UID)
		case a.served[pod.UID] == nil:
			a.served[pod.UID] = a.served[""]
		}
	}
	factory := informers.NewSharedInformerFactoryWithOptions(a.l.Kube, 0, informers.WithNamespace("kube-system"))
	for _, informer := range []cache.SharedIndexInformer{factory.Core().V1().Secrets().Informer(), factory.Core().V1().Pods().Informer()} {
		must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { note(object, true) },
			UpdateFunc: func(_, object any) { note(object, true) },
			DeleteFunc: func(object any) { note(object, false) },
		}))(a.t)
	}
	factory.Start(a.t.Context().Done())
	a.l.Eventually(time.Minute, func() error { return a.servedBy(a.certificate()) })
}

// servedBy fails unless both pods and the server that reloads have this certificate.
func (a *addon) servedBy(want *tls.Certificate) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for pod, served := range a.served {
		if len(a.served) != 3 || !served.Leaf.Equal(want.Leaf) {
			return fmt.Errorf("there are %d servers, or %q has another certificate", len(a.served), pod)
		}
	}
	return nil
}

// inject copies the Secret's ca.crt to the webhook, as cert-manager's injector does.
func (a *addon) inject(ctx context.Context) {
	hooks := a.l.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	hook, hookErr := hooks.Get(ctx, "hook", metav1.GetOptions{})
	secret, err := a.l.Kube.CoreV1().Secrets("kube-system").Get(ctx, addonLeaf, metav1.GetOptions{})
	if hookErr == nil && err == nil && !bytes.Equal(hook.Webhooks[0].ClientConfig.CABundle, secret.Data["ca.crt"]) {
		hook.Webhooks[0].ClientConfig.CABundle = secret.Data["ca.crt"]
		_, _ = hooks.Update(ctx, hook, metav1.UpdateOptions{}) // after a conflict it looks again
	}
}

// ask makes the API server call the webhook.
func (a *addon) ask(ctx context.Context) error {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"hooked": "yes"}}}
	_, err := a.l.Kube.CoreV1().ConfigMaps("default").Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// askWith has the webhook present one certificate. Nothing else may ask meanwhile.
func (a *addon) askWith(certificate *tls.Certificate) error {
	set := func(only *tls.Certificate) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.only = only
	}
	set(certificate)
	defer set(nil)
	// A request that was cancelled while it dialled leaves the API server a connection that has had its handshake.
	for before := a.handshakeCount(); ; {
		if err := a.ask(a.t.Context()); err != nil || a.handshakeCount() > before {
			return err
		}
	}
}

func (a *addon) secret(name string) map[string][]byte {
	return must(a.l.Kube.CoreV1().Secrets("kube-system").Get(a.t.Context(), name, metav1.GetOptions{}))(a.t).Data
}

func (a *addon) certificate() *tls.Certificate {
	data := a.secret(addonLeaf)
	return new(must(tls.X509KeyPair(data["tls.crt"], data["tls.key"]))(a.t))
}

// expectRefused fails unless the API server refuses a certificate, and accepts the one in the Secret.
func (a *addon) expectRefused(outgoing *tls.Certificate) {
	a.t.Helper()
	if err := a.askWith(outgoing); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		a.t.Errorf("the API server did not refuse the outgoing certificate: %v", err)
	}
	if err := a.askWith(a.certificate()); err != nil {
		a.t.Errorf("the API server refused the incoming certificate: %v", err)
	}
}

// withoutRefusal asks the webhook all the while that act runs.
func (a *addon) withoutRefusal(act func()) {
	a.t.Helper()
	before := a.handshakeCount()
	var refusals []error
	stop := repeat(a.t, 25*time.Millisecond, func(ctx context.Context) {
		if err := a.ask(ctx); err != nil && ctx.Err() == nil {
			refusals = append(refusals, err)
		}
	})
	act()
	stop()
	asked := a.handshakeCount() - before
	a.t.Logf("%d handshakes, %d refusals", asked, len(refusals))
	if len(refusals) > 0 || asked < 10 {
		a.t.Errorf("%d of %d requests were refused: %v", len(refusals), asked, refusals[:min(len(refusals), 1)])
	}
}

func TestAddonCAsAreReplacedWithNoRequestRefused(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 1, NoWorkloads: true})
	a := installAddon(t, l)
	a.follow()
	oldCA, oldLeaf := a.secret(addonCA), a.certificate()

	before := storeFiles(t, l)
	if plan := l.MustRun("rotator", "rotate", "--only", "addon-cas"); !strings.Contains(plan, "kube-system/hook") {
		t.Errorf("the plan does not name the pods that restart:\n%s", plan)
	}
	if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) || !maps.EqualFunc(oldCA, a.secret(addonCA), bytes.Equal) {
		t.Fatal("the dry run changed something")
	}

	// Halfway there and back, while the pods still serve the old certificate.
	a.withoutRefusal(func() {
		l.MustRun("rotator", "rotate", "--yes", "--only", "addon-cas", "--until", "promote")
		expectExit(t, l, exitRefused, "verify", "addon-cas")
		l.MustRun("rotator", "rollback", "--yes")
	})

	repeat(t, 300*time.Millisecond, a.inject)
	a.withoutRefusal(func() { l.MustRun("rotator", "rotate", "--yes", "--only", "addon-cas", "--id", "second") })
	l.MustRun("rotator", "verify")
	a.expectRefused(oldLeaf)
	newLeaf := a.certificate()
	if err := a.servedBy(newLeaf); err != nil {
		t.Error(err)
	}
	if bytes.Equal(a.secret(addonCA)["tls.key"], oldCA["tls.key"]) {
		t.Error("the CA has its old key")
	}

	a.withoutRefusal(func() { l.MustRun("rotator", "rollback", "--yes") })
	a.expectRefused(newLeaf)
	if !maps.EqualFunc(oldCA, a.secret(addonCA), bytes.Equal) {
		t.Error("the rollback did not restore the CA")
	}
	if replaced := l.Report().Replaced; replaced.Masters+replaced.Nodes != 0 {
		t.Errorf("machines were replaced: %+v", replaced)
	}
}
