package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const leakedCredential = "s3cr3tT0ken"

// watchful collects a program's output, and calls found once that holds the text.
type watchful struct {
	text   string
	found  func()
	output []byte
}

func (w *watchful) Write(part []byte) (int, error) {
	if w.output = append(w.output, part...); strings.Contains(string(w.output), w.text) {
		w.found()
	}
	return len(part), nil
}

// outputUntil runs rotator until it ends or has printed the text.
func outputUntil(t *testing.T, text string, env []string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	output := &watchful{text: text, found: cancel}
	command := exec.CommandContext(ctx, "rotator", args...)
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, time.Second
	command.Stdout, command.Stderr, command.Env = output, output, append(env, "PATH="+os.Getenv("PATH"))
	_ = command.Run()
	return string(output.output)
}

func checkDiscreet(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
	asNumbers := strings.Trim(fmt.Sprintf("%d", []byte(leakedCredential)), "[]")
	for _, form := range []string{leakedCredential[:7], asNumbers, base64.StdEncoding.EncodeToString([]byte(leakedCredential))[:8]} {
		if strings.Contains(output, form) {
			t.Errorf("the credential is in:\n%s", output)
		}
	}
}

func TestNoErrorQuotesACredential(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	t.Cleanup(server.Close)
	const sound = `current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters:
- {name: k, cluster: {insecure-skip-tls-verify: true, server: "https://HOST"}}
users:
- {name: u, user: {token: SECRET}}
`
	plugin := func(script string) string {
		return fmt.Sprintf(`exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [-c, %q]}`, script)
	}
	const bare = `echo 'status: {token: {{SECRET}}}'`
	const whole = `echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"SECRET"}}'`
	lines := []string{"consumers secret/db", "controller --metrics-address 0 --health-address 0", "sync --from secret/db --dir DIR/files"}
	for i, test := range []struct {
		name, old, new, want string
		atRequest            bool // the file itself is sound, so it is not named
	}{
		{name: "user twice", old: "users:", new: "users:\n- {name: u, user: {client-key-data: BASE64}}", want: `the user "u" is listed twice`},
		{name: "cluster twice", old: "clusters:", new: "clusters:\n- {name: k, cluster: {proxy-url: 'http://a:SECRET@HOST'}}", want: `the cluster "k" is listed twice`},
		{name: "context twice", old: "contexts: [", new: "contexts: [{name: c}, ", want: `the context "c" is listed twice`},
		{name: "wrong type", old: "{token: SECRET}", new: "SECRET", want: "user has a value of the wrong type"},
		{name: "tag", old: "token: SECRET", new: "token: !!int SECRET", want: "not valid YAML"},
		{name: "alias", old: "token: SECRET", new: "token: *SECRET", want: "not valid YAML"},
		{name: "template", old: "token: SECRET", new: "token: {{SECRET}}", want: "not valid YAML"},
		{name: "syntax", old: "token: SECRET", new: "token: @SECRET", want: "at line 6"},
		{name: "base64", old: "token: SECRET", new: "client-key-data: SECRET!", want: "not base64"},
		{name: "another kind", old: "users:", new: "kind: SECRET\nusers:", want: "not a kubeconfig"},
		{name: "key as a name", old: "token: SECRET", new: "client-certificate-data: AAAA, client-key: BASE64", want: "the file that client-key names"},
		{name: "token as a name", old: "token:", new: "tokenFile:", want: "the file that tokenFile names"},
		{name: "proxy's scheme", old: "server:", new: "proxy-url: 'ftp://a:SECRET@HOST', server:", want: "the proxy-url is not"},
		{name: "proxy's password", old: "server:", new: "proxy-url: 'http://127.0.0.1:1/SECRET@HOST', server:", want: "the proxy-url is not"},
		{name: "server's escape", old: "https://", new: "https://a:SECRET%@", want: "the server is not a URL"},
		{name: "server's password", old: "https://", new: "https://a:SECRET@", want: "provide credentials", atRequest: true},
		{name: "plugin", old: "token: SECRET", new: plugin(bare), want: "did not print an ExecCredential", atRequest: true},
		{name: "plugin later", old: "token: SECRET", new: plugin("if mkdir DIR/ran 2>/dev/null; then " + whole + "; else " + bare + "; fi"), want: "credentials", atRequest: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			for j, line := range lines {
				if testing.Short() && j != i%len(lines) {
					continue
				}
				dir := t.TempDir()
				fill := strings.NewReplacer("HOST", server.Listener.Addr().String(), "SECRET", leakedCredential, "DIR", dir,
					"BASE64", base64.StdEncoding.EncodeToString([]byte(leakedCredential))).Replace
				path := filepath.Join(dir, "config")
				if err := os.WriteFile(path, []byte(fill(strings.Replace(sound, test.old, test.new, 1))), 0o600); err != nil {
					t.Fatal(err)
				}
				wants := []string{test.want, path}
				if test.atRequest {
					wants = wants[:1]
				}
				checkDiscreet(t, outputUntil(t, test.want, []string{"KUBECONFIG=" + path}, strings.Fields(fill(line))...), wants...)
			}
		})
	}
}

func TestNoMistakeQuotesACredential(t *testing.T) {
	pasted := "users:\n- name: u\n  user: {token: " + leakedCredential + "}\n"
	for _, test := range []struct {
		want      string
		env, args []string
	}{
		{"not the name of its file", []string{"KUBECONFIG=" + pasted}, []string{"consumers", "secret/db"}},
		{"not the name of its file", nil, []string{"consumers", "secret/db", "--kubeconfig", pasted}},
		{"not the name of its file", nil, []string{"consumers", "secret/db", "--kubeconfig", strings.Repeat(leakedCredential+"/", 40)}},
		{"already given", nil, []string{"status", "--kubeconfig", pasted, "--kubeconfig", pasted + "#"}},
		{"already given", nil, []string{"consumers", "secret/db", "--token", leakedCredential, "--token", leakedCredential + "2"}},
		{"did you mean --token", nil, []string{"consumers", "secret/db", "-token=" + leakedCredential}},
		{"the proxy-url is not", nil, []string{"consumers", "secret/db", "--server", "https://127.0.0.1:1", "--proxy-url", "a:" + leakedCredential + "@127.0.0.1:1"}},
	} {
		checkDiscreet(t, outputUntil(t, test.want, test.env, test.args...), test.want)
	}
}

func TestControllerSaysWhichFlagWasOverridden(t *testing.T) {
	const want = `"flag":"--debounce"`
	checkDiscreet(t, outputUntil(t, want, []string{"KUBECONFIG=" + filepath.Join(t.TempDir(), "none")}, "controller", "--debounce=1s", "--log-format=json", "--debounce=2s"), want)
}
