package workloads

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
)

// startWithWebhook runs a replica that finds these files where its certificate is mounted.
func (r *release) startWithWebhook(files map[string][]byte) (controller *process, address string) {
	dir, address := r.t.TempDir(), freeAddress(r.t)
	for name, content := range files {
		must(r.t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return r.start("--webhook-address="+address, "--webhook-cert-dir="+dir), address
}

func (r *release) webhookConfiguration() registrationv1.MutatingWebhookConfiguration {
	return rendered[registrationv1.MutatingWebhookConfiguration](r, "MutatingWebhookConfiguration")
}

func webhookPins(s *space) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(s.t, err)
	release := s.installHere("webhook.enabled=true")
	controller, address := release.startWithWebhook(map[string][]byte{"tls.crt": certificate, "tls.key": key})
	// The lab routes no traffic to Services, so the chart's webhook gets the process's address.
	configuration := release.webhookConfiguration()
	client := &configuration.Webhooks[0].ClientConfig
	*client = registrationv1.WebhookClientConfig{URL: new("https://" + address + *client.Service.Path), CABundle: certificate}
	must(s.t, s.api.Create(s.t.Context(), &configuration))

	s.secret("db", pairs{"a": "1"})
	api := app{Name: "api", Replicas: 1, Annotations: pinsDB, Container: envKey("db", "a")}
	held := app{Name: "held", Annotations: pairs{"rotator/snapshot": "secret/db", "rotator/on-change": "none"}, Container: envKey("db", "a")}
	apply := func(flags ...string) string {
		return s.kubectl(api.manifest()+"---"+held.manifest(), append([]string{"apply", "-f", "-"}, flags...)...)
	}
	eventually(s.t, "a dry run is pinned", true, func() bool { return strings.Contains(apply("--dry-run=server", "-o=yaml"), "db-rotator-") })
	expect(s.t, "copies after a dry run", "", s.copiedValues())

	apply()
	s.awaitRecords(api, held)
	apply()
	s.expectRollouts("")
	s.set("db", "a", "2")
	s.expectRollouts("api:1")
	apply()
	s.expectRollouts("api:1")
	s.kubectl("", "rollout", "undo", "deployment/api")
	apply("--server-side", "--force-conflicts")
	s.expectRollouts("api:2")
	expect(s.t, "the values", "11", s.templateValue("api")+s.templateValue("held"))

	held.Image = "localhost/app:2"
	apply()
	s.expectRollouts("api:2 held:1")
	expect(s.t, "the value after a rollout", "2", s.templateValue("held"))

	// A release leaves an undo alone, and brings a change that is owed in the same rollout.
	api.Image, api.Annotations = "localhost/app:2", pairs{"rotator/snapshot": "secret/db", "rotator/debounce": "1h"}
	apply()
	expect(s.t, "the value after an undo and a release", "1", s.templateValue("api"))
	s.set("db", "a", "3")
	api.Image = "localhost/app:3"
	apply()
	expect(s.t, "the value after a change and a release", "3", s.templateValue("api"))
	s.kubectl("", "annotate", "deployment/api", "rotator/debounce-")
	s.expectRollouts("api:4 held:1")

	controller.kill()
	api.Name = "while-down"
	s.create(api.manifest())
}

// webhookBehindItsService plays the API server and kube-proxy, which the lab does not do for a Service.
// It follows the chart from the webhook's configuration to the container, and calls with what it finds on the way.
func webhookBehindItsService(s *space) {
	release := s.installHere("webhook.enabled=true")
	client := release.webhookConfiguration().Webhooks[0].ClientConfig
	expectServiceLeadsToTheWebhook(release, client.Service)

	secret, pod := rendered[corev1.Secret](release, "Secret"), release.deployment.Spec.Template.Spec
	volume, mount := pod.Volumes[0], pod.Containers[0].VolumeMounts[0]
	expect(s.t, "the Secret of the volume", secret.Namespace+"/"+secret.Name, release.deployment.Namespace+"/"+volume.Secret.SecretName)
	expect(s.t, "the mounted volume", volume.Name, mount.Name)
	expect(s.t, "the controller looks in "+mount.MountPath, true, slices.Contains(pod.Containers[0].Args, "--webhook-cert-dir="+mount.MountPath))
	_, address := release.startWithWebhook(secret.Data)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CABundle)
	trust := &tls.Config{RootCAs: roots, ServerName: client.Service.Name + "." + client.Service.Namespace + ".svc"}
	s.secret("db", pairs{"a": "1"})
	patch := s.admit(app{Name: "api", Annotations: pinsDB, Container: envKey("db", "a")}, "https://"+address+*client.Service.Path, trust)
	expect(s.t, "a pin is in the patch "+patch, true, strings.Contains(patch, "db-rotator-"))
}

func expectServiceLeadsToTheWebhook(r *release, called *registrationv1.ServiceReference) {
	service, template := rendered[corev1.Service](r, "Service"), r.deployment.Spec.Template
	expect(r.t, "the Service that is called", service.Namespace+"/"+service.Name, called.Namespace+"/"+called.Name)
	expect(r.t, "the Service's namespace", r.deployment.Namespace, service.Namespace)
	selects := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(template.Labels))
	expect(r.t, "the Service selects the pods", true, selects)

	container := template.Spec.Containers[0]
	containerPorts, listensBehind := map[string]int32{}, map[int32]int32{}
	for _, port := range container.Ports {
		containerPorts[port.Name] = port.ContainerPort
	}
	for _, port := range service.Spec.Ports {
		listensBehind[port.Port] = containerPorts[port.TargetPort.String()]
	}
	const defaultWebhookPort, metricsPort = 443, 8080
	for flag, port := range map[string]int32{"--webhook-address": ptr.Deref(called.Port, defaultWebhookPort), "--metrics-address": metricsPort} {
		argument := fmt.Sprintf("%s=:%d", flag, listensBehind[port])
		expect(r.t, "the controller has "+argument, true, slices.Contains(container.Args, argument))
	}
}

// admit asks a webhook about the creation of a Deployment, and returns its patch.
func (s *space) admit(deployment app, url string, trust *tls.Config) string {
	question, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "1", Operation: admissionv1.Create, Namespace: s.name,
			Kind:   metav1.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"},
			Object: runtime.RawExtension{Object: decodeAll(s.t, deployment.manifest())[0]},
		},
	})
	must(s.t, err)
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}, Timeout: patience}
	response, err := caller.Post(url, "application/json", bytes.NewReader(question))
	must(s.t, err)
	defer response.Body.Close()
	var answer admissionv1.AdmissionReview
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Response == nil {
		s.t.Fatalf("POST %s: %s, %v", url, response.Status, err)
	}
	return string(answer.Response.Patch)
}
