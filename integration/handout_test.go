package integration

import (
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/internal/report"
)

// auditedTools are the lab's programs, with API servers that append to one audit log.
func auditedTools(t *testing.T) (tools, log string) {
	usual := filepath.Join(filepath.Dir(labtest.Binary(t, "lab")), "..", ".tools", "lab", "bin")
	if named := os.Getenv("LAB_TOOLS"); named != "" {
		usual = named
	}
	tools, log = t.TempDir(), filepath.Join(t.TempDir(), "audit.log")
	policy := tempFile(t, `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [{"level": "Metadata"}]}`)
	for _, program := range must(os.ReadDir(usual))(t) {
		script := fmt.Sprintf("#!/bin/sh\nexec '%s' \"$@\"", filepath.Join(usual, program.Name()))
		if program.Name() == "kube-apiserver" {
			script += fmt.Sprintf(" --audit-policy-file='%s' --audit-log-path='%s'", policy, log)
		}
		putFile(t, filepath.Join(tools, program.Name()), script+"\n")
	}
	return tools, log
}

// outsider is someone with a kubeconfig, whose CAs are kept current as the manual says.
type outsider struct {
	t    *testing.T
	l    *labtest.Lab
	path string
}

func withKubeconfig(t *testing.T, l *labtest.Lab, flags string) outsider {
	return outsider{t, l, tempFile(t, l.MustRun("rotator", strings.Fields("kubeconfig "+flags)...))}
}

func withToken(t *testing.T, l *labtest.Lab, token string) outsider {
	o := withKubeconfig(t, l, "--no-user")
	l.MustRun("kubectl", "--kubeconfig", o.path, "config", "set-credentials", "own", "--token", strings.TrimSpace(token))
	l.MustRun("kubectl", "--kubeconfig", o.path, "config", "set-context", "--current", "--user", "own")
	return o
}

func (o outsider) trust(bundle string) {
	o.l.MustRun("kubectl", "--kubeconfig", o.path, "config", "set-cluster", lab.ClusterName, "--certificate-authority", bundle, "--embed-certs")
}

func (o outsider) whoami() string {
	result := o.l.Run("kubectl", "--kubeconfig", o.path, "auth", "whoami", "-o", "jsonpath={.status.userInfo.username} {.status.userInfo.groups}")
	return result.Stdout + result.Stderr
}

func (o outsider) expect(answer string) {
	o.t.Helper()
	if got := o.whoami(); !strings.Contains(got, answer) {
		o.t.Errorf("got %q, want %q", got, answer)
	}
}

func (o outsider) user() *api.AuthInfo {
	return must(clientcmd.LoadFromFile(o.path))(o.t).AuthInfos[lab.ClusterName]
}

func newTokenSecret(t *testing.T, l *labtest.Lab, name string) (token string) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{corev1.ServiceAccountNameKey: "argo"}}, Type: corev1.SecretTypeServiceAccountToken,
	}
	must(l.Kube.CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{}))(t)
	l.Eventually(time.Minute, func() error {
		if token = tokenOfSecret(t, l, name); token == "" {
			return fmt.Errorf("the Secret %s has no token", name)
		}
		return nil
	})
	return token
}

func tokenOfSecret(t *testing.T, l *labtest.Lab, name string) string {
	return string(must(l.Kube.CoreV1().Secrets("default").Get(t.Context(), name, metav1.GetOptions{}))(t).Data[corev1.ServiceAccountTokenKey])
}

func documentOf[D any](t *testing.T, l *labtest.Lab, args string) (document D) {
	t.Helper()
	if err := json.Unmarshal([]byte(l.MustRun("rotator", strings.Fields(args+" -o json")...)), &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func expectSummary[T any](t *testing.T, items []T, summary func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, item := range items {
		if line := summary(item); line != "" {
			got = append(got, strings.TrimPrefix(strings.TrimSpace(line), "system:serviceaccount:default:"))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q, of %+v", got, want, items)
	}
}

func certificateIn(t *testing.T, encoded []byte) *x509.Certificate {
	block, _ := pem.Decode(encoded)
	return must(x509.ParseCertificate(block.Bytes))(t)
}

func denyingWrites(w http.ResponseWriter, request *http.Request, _ url.Values) bool {
	if request.Method == http.MethodPut {
		http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
	}
	return request.Method == http.MethodPut
}

// One rotation, as those outside the cluster live through it, and as a real API server's audit log shows them.
func TestOutsidersThroughARotation(t *testing.T) {
	t.Parallel()
	tools, log := auditedTools(t)
	l := labtest.Start(t, labtest.Options{NoWorkloads: true, Tools: tools})
	for _, account := range []string{"argo", "deployer", "script", "fresh"} {
		l.MustRun("kubectl", "create", "serviceaccount", account)
	}

	ada := withKubeconfig(t, l, "--user ada --group dev --group ops,dev --validity 20y")
	ada.expect(`ada ["dev","ops","system:authenticated"]`)
	if answer := l.Run("kubectl", "--kubeconfig", ada.path, "get", "secrets"); !strings.Contains(answer.Stderr, "Forbidden") {
		t.Errorf("a user with no role got %+v", answer)
	}
	oldCA := l.MustRun("rotator", "ca-bundle")
	if end, caEnd := certificateIn(t, ada.user().ClientCertificateData).NotAfter, certificateIn(t, []byte(oldCA)).NotAfter; !end.Equal(caEnd) {
		t.Errorf("the certificate ends on %v, and its CA on %v", end, caEnd)
	}
	deployer := withKubeconfig(t, l, "--service-account default/deployer")
	expectExit(t, l, exitUsage, "kubeconfig --service-account default/absent", "there is no service account default/absent")
	expectThrough(t, l, denyingWrites, exitDone, "kubeconfig --user unrecorded --validity 20y", "capped at", "nothing was recorded", "client-key-data")
	for name, data := range storeFiles(t, l) {
		if strings.Contains(name, "issued/") && (bytes.Contains(data, []byte(deployer.user().Token)) || len(data) > 1000) {
			t.Errorf("%s holds more than a record", name)
		}
	}
	script := withToken(t, l, l.MustRun("kubectl", "create", "token", "script", "--duration", "2h"))
	argo := withToken(t, l, newTokenSecret(t, l, "first"))
	argo.expect("default:argo")
	expendable := withToken(t, l, newTokenSecret(t, l, "expendable"))
	expendable.expect("default:argo")
	l.MustRun("kubectl", "create", "configmap", "copy", "--from-literal", "ca="+oldCA)
	outside := func(credential string, want ...string) {
		t.Helper()
		expectSummary(t, documentOf[report.Consumers](t, l, "consumers "+credential).Outside, func(c report.Consumer) string { return c.Name + " " + string(c.State) }, want...)
	}
	outside("service-account", "default/expendable current", "default/first current", "deployer current")

	const stage = "rotate --only kubernetes-ca,service-account --until stage"
	plan := documentOf[report.Plan](t, l, stage)
	expectSummary(t, plan.Outside, func(b report.Breakage) string { return b.Credential + " " + b.Phase },
		"kubernetes-ca distrust", "kubernetes-ca distrust", "service-account distrust", "service-account reissue")
	approved := stage + " --yes --plan-id " + plan.PlanID + " --approval " + plan.Approval.ID
	expectExit(t, l, exitRefused, approved+" --max-unavailable 100% --force-pods", "the pace differs", "are now --force-pods")
	expectExit(t, l, exitUsage, approved+" --audit-log "+tempFile(t, "no log\n"), "line 1 is not a JSON object")
	if state := documentOf[report.Status](t, l, "status").State; state != report.NeverRotated {
		t.Errorf("the refusals left a rotation that is %s", state)
	}
	expectExit(t, l, exitDone, approved)
	if recorded := documentOf[report.Status](t, l, "status").Runs[0].Approval; recorded != plan.Approval.ID {
		t.Errorf("the record has the approval %q", recorded)
	}
	outside("kubernetes-ca", "ada stale", "default/copy stale", "deployer stale")
	l.MustRun("kubectl", "delete", "configmap", "copy")
	expectExit(t, l, exitDone, "kubeconfig --service-account default/fresh", "it breaks at distrust", "print another after promote")
	bo := withKubeconfig(t, l, "--user bo")
	bundle := tempFile(t, l.MustRun("rotator", "ca-bundle"))

	expectExit(t, l, exitDone, "rotate --yes --until promote")
	for _, o := range []outsider{ada, deployer, script, argo, expendable} {
		o.expect("system:authenticated") // by way of the bridge
		o.trust(bundle)
		o.expect("system:authenticated")
	}
	secondToken := newTokenSecret(t, l, "second")
	secondArgo := withToken(t, l, secondToken)
	secondArgo.expect("default:argo")
	outside("service-account", "default/expendable stale", "default/first stale", "default/second current", "deployer stale", "fresh stale")
	const reissue = "rotate --yes --until reissue --revoke-external-tokens=default/expendable"
	expectExit(t, l, exitRefused, reissue+",default/frist", "default/frist", "matches no token Secret", "default/first")
	argo.expect("default:argo")
	admin := withKubeconfig(t, l, "")
	l.MustRun("kubectl", "--kubeconfig", admin.path, "delete", "secret", "first")

	expectExit(t, l, exitDone, reissue)
	l.Eventually(time.Minute, func() error { // an API server remembers a token's success for 10 s
		if answer := expendable.whoami(); !strings.Contains(answer, "Unauthorized") {
			return fmt.Errorf("the revoked token got %q", answer)
		}
		return nil
	})
	if tokenOfSecret(t, l, "second") != secondToken {
		t.Error("a Secret that had a token of the new key was reissued")
	}
	fresh := withToken(t, l, l.MustRun("kubectl", "--kubeconfig", admin.path, "create", "token", "fresh"))
	for _, o := range []outsider{ada, bo, deployer, script, secondArgo, fresh} {
		o.expect("system:authenticated")
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, fileContent(t, log))
	packer.Close()
	for _, file := range []string{log, tempFile(t, packed.String())} {
		verdict := documentOf[report.Consumers](t, l, "consumers --audit-log "+file).AuditLog
		expectSummary(t, verdict.Callers, func(c report.Caller) string {
			if isOfTheLab(c) {
				return ""
			}
			return c.User + " " + string(c.State)
		}, "ada stale", "argo current", "argo unaffected", "bo current", "deployer stale", "fresh current", "script stale")
		if len(verdict.Gaps) > 0 {
			t.Errorf("the whole log has the gaps %q", verdict.Gaps)
		}
	}

	gated := "rotate --audit-log " + log + " --abandon-callers=lab*,ada"
	if findings := documentOf[report.Plan](t, l, gated).Findings; !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Code == "old-callers" }) {
		t.Errorf("the dry run does not foresee the gate: %+v", findings)
	}
	expectExit(t, l, exitRefused, gated+" --yes", "cannot distrust", "default:script", "a token that was issued before promote")
	script.expect("system:authenticated")
	expectExit(t, l, exitDone, gated+",system:serviceaccount:default:script,system:serviceaccount:default:deployer --yes")
	for _, o := range []outsider{ada, deployer, script} {
		o.expect("Unauthorized")
	}
	for _, o := range []outsider{bo, secondArgo, fresh} {
		o.expect("system:authenticated")
	}
	expectSummary(t, documentOf[report.Issued](t, l, "kubeconfig --issued").Kubeconfigs, func(k report.Kubeconfig) string {
		if strings.HasPrefix(k.User, "rotator-") { // and the name of whoever runs the test
			k.User = "admin"
		}
		return k.User + " " + string(k.State)
	}, "ada revoked", "admin valid", "bo valid", "deployer revoked", "fresh revoked")
}

// isOfTheLab picks out the test's own admins.
func isOfTheLab(caller report.Caller) bool {
	return strings.HasPrefix(caller.User, "lab") || strings.HasPrefix(caller.User, "rotator-")
}
