package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/words"
)

// secretWebhook takes a URL and a CA bundle.
const secretWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: picky}
webhooks:
- name: picky.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: guarded}}
  rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]
`

// The webhook goes by these names.
const guardedSecrets = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: guarded}}
- {apiVersion: v1, kind: Secret, metadata: {name: refused-403, namespace: guarded}, stringData: {a: hunter2}}
- {apiVersion: v1, kind: Secret, metadata: {name: refused-404, namespace: guarded}, stringData: {a: hunter2}}
- {apiVersion: v1, kind: Secret, metadata: {name: refused-409, namespace: guarded}, stringData: {a: hunter2}}
- {apiVersion: v1, kind: Secret, metadata: {name: mutated, namespace: guarded}, stringData: {a: hunter2}}
- {apiVersion: v1, kind: Secret, metadata: {name: mutated-immutable, namespace: guarded}, stringData: {a: hunter2}, immutable: true}
- {apiVersion: v1, kind: Secret, metadata: {name: immutable, namespace: guarded}, stringData: {a: hunter2}, immutable: true}
- {apiVersion: v1, kind: Secret, metadata: {name: vanishing, namespace: guarded}, stringData: {a: hunter2}}
- {apiVersion: v1, kind: Namespace, metadata: {name: ending}}
- {apiVersion: v1, kind: Secret, metadata: {name: held, namespace: ending, finalizers: [example.com/kept]}, stringData: {a: hunter2}}
`

// pickyWebhook refuses or changes Secrets until it is told to relent.
func pickyWebhook(t *testing.T, l *labtest.Lab) (relent func()) {
	var relented atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			return // the API server was replaced while it asked
		}
		request := review.Request
		answer := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
		refuse := func(code int32) {
			answer.Allowed, answer.Result = false, &metav1.Status{Code: code, Message: "hunter2 is too weak"}
		}
		switch code := map[string]int32{"refused-403": 403, "refused-404": 404, "refused-409": 409}[request.Name]; {
		case relented.Load():
		case code != 0:
			refuse(code)
		case strings.HasPrefix(request.Name, "mutated"):
			answer.PatchType, answer.Patch = new(admissionv1.PatchTypeJSONPatch), []byte(`[{"op":"add","path":"/data/b","value":"Yg=="}]`)
		case request.Name == "vanishing" && !*request.DryRun:
			if err := l.Kube.CoreV1().Secrets("guarded").Delete(r.Context(), request.Name, metav1.DeleteOptions{}); err != nil {
				t.Error(err)
			}
			refuse(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: answer})
	}))
	t.Cleanup(server.Close)
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	apply(t, l, fmt.Sprintf(secretWebhook, server.URL, base64.StdEncoding.EncodeToString(bundle)))
	l.Eventually(time.Minute, func() error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "refused-403"}}
		_, err := l.Kube.CoreV1().Secrets("guarded").Update(t.Context(), secret, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), "too weak") {
			return errors.Join(errors.New("the webhook is not in force"), err)
		}
		return nil
	})
	return func() { relented.Store(true) }
}

func TestTheOldEncryptionKeyOutlivesARefusedRewrite(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	apply(t, l, guardedSecrets)
	l.MustRun("kubectl", "delete", "namespace/ending", "--wait=false")
	relent := pickyWebhook(t, l)
	underNewKey := func(stored []byte) bool { return bytes.Contains(stored, []byte(":rotator-")) }

	var plan report.Plan
	if err := json.Unmarshal([]byte(l.MustRun("rotator", "rotate", "--only", "encryption-key", "-o", "json")), &plan); err != nil {
		t.Fatal(err)
	}
	for code, want := range map[string][]string{
		"rewrite-refused": {"mutated-immutable", "refused-403", "refused-404", "refused-409"},
		"rewrite-alters":  {"mutated"},
	} {
		i := slices.IndexFunc(plan.Findings, func(f report.Finding) bool { return f.Code == code && f.Phase == "reissue" })
		if i < 0 {
			t.Fatalf("no %s in %+v", code, plan.Findings)
		}
		got := words.Map(plan.Findings[i].Subjects, func(s report.Subject) string { return strings.TrimPrefix(s.Name, "secrets guarded/") })
		if !slices.Equal(got, want) {
			t.Errorf("%s names %v, want %v", code, got, want)
		}
	}

	stopped := expectExit(t, l, exitFailed, "rotate --yes --only encryption-key", "guarded/refused-404", `404 Not Found from admission webhook "picky.example.com"`, "and 1 more")
	if strings.Contains(stopped.Stdout+stopped.Stderr, "hunter2") {
		t.Error("it passed on the webhook's words, which quote a value")
	}
	if next := statusOf(t, l).NextPhase; next != "reissue" {
		t.Errorf("it stopped before %q", next)
	}
	for key, stored := range l.Etcd("/registry/secrets/") {
		if refused := strings.Contains(key, "refused") || strings.Contains(key, "mutated-immutable"); underNewKey(stored) == refused {
			t.Errorf("%s is under the new key: %t", key, refused)
		}
	}

	relent()
	expectExit(t, l, exitDone, "rotate --yes")
	stored := l.Etcd("/registry/secrets/")
	for key := range stored {
		if !underNewKey(stored[key]) {
			t.Errorf("%s is still under the old key", key)
		}
	}
	if listed := must(l.Kube.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{}))(t).Items; len(listed) != len(stored) || len(stored) < 7 {
		t.Errorf("the API server lists %d Secrets of %d", len(listed), len(stored))
	}
	rewriteCustomResources(t, l)
}

// The preferred version lacks a field of the stored one. It takes whether they are served.
const twoVersions = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: %[1]t, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
  - {name: v2, served: %[1]t, storage: false, schema: {openAPIV3Schema: {type: object}}}
`

const widgetAndDeadAPIService = `
apiVersion: example.com/v1
kind: Widget
metadata: {name: one}
size: 7
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.example.com}
spec: {group: example.com, version: v1alpha1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}
`

func rewriteCustomResources(t *testing.T, l *labtest.Lab) {
	client, patterns := kubeEdge(t, l), []string{"*.example.com"}
	apply(t, l, fmt.Sprintf(twoVersions, true))
	awaitCRDs(l)
	apply(t, l, widgetAndDeadAPIService)
	if count, err := client.Rewrite(t.Context(), patterns); count != 1 || err != nil {
		t.Errorf("it rewrote %d widgets: %v", count, err)
	}
	if stored := l.Etcd("/registry/example.com/")["/registry/example.com/widgets/one"]; !bytes.Contains(stored, []byte(`"size":7`)) {
		t.Errorf("the widget lost its size: %s", stored)
	}
	if trial := must(client.TryRewrite(t.Context(), []string{"*.*"}, time.Minute))(t); len(trial.Refused)+len(trial.Altered)+len(trial.Unfinished) > 0 || trial.Tried < 100 {
		t.Errorf("a trial of everything came to %+v", trial)
	}

	apply(t, l, fmt.Sprintf(twoVersions, false))
	want := kube.Obstacle{Name: "widgets.example.com", Reason: "whose CustomResourceDefinition serves no version"}
	if _, err := client.Rewrite(t.Context(), patterns); err == nil || !strings.Contains(err.Error(), want.String()) {
		t.Errorf("with a widget out of reach it said: %v", err)
	}
	if trial := must(client.TryRewrite(t.Context(), patterns, time.Minute))(t); !slices.Equal(trial.Refused, []kube.Obstacle{want}) {
		t.Errorf("with a widget out of reach the trial came to %+v", trial)
	}
}
