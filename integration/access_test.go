package integration

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/labtest"
)

// meddling sees each request on its way to the lab's AWS, and reports whether it has answered it.
type meddling func(w http.ResponseWriter, request *http.Request, form url.Values) bool

// expectThrough runs rotator with something between it and the lab's AWS.
func expectThrough(t *testing.T, l *labtest.Lab, meddle meddling, code int, args string, texts ...string) (said string) {
	t.Helper()
	env := l.Env()
	endpoint := env[slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, cloud.EndpointVariable+"=") })]
	onward := httputil.NewSingleHostReverseProxy(must(url.Parse(strings.TrimPrefix(endpoint, cloud.EndpointVariable+"=")))(t))
	between := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if form, _ := url.ParseQuery(string(body)); !meddle(w, request, form) {
			onward.ServeHTTP(w, request)
		}
	}))
	defer between.Close()
	command := l.Command("rotator", strings.Fields(args)...)
	command.Env = append(command.Env, cloud.EndpointVariable+"="+between.URL, "S3_ENDPOINT="+between.URL)
	output, _ := command.CombinedOutput()
	said = strings.Join(strings.Fields(string(output)), " ")
	if command.ProcessState.ExitCode() != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		t.Errorf("rotator %s exited with %d, want %d and %q:\n%s", args, command.ProcessState.ExitCode(), code, texts, output)
	}
	return said
}

func denying(denials *atomic.Int32, actions ...string) meddling {
	return func(w http.ResponseWriter, _ *http.Request, form url.Values) bool {
		if !slices.Contains(actions, form.Get("Action")) {
			return false
		}
		denials.Add(1)
		w.WriteHeader(http.StatusForbidden)
		if form.Get("Version") == "2016-11-15" { // EC2's
			fmt.Fprint(w, "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>")
		} else {
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
		}
		return true
	}
}

func droppingIfMatch(methods ...string) meddling {
	return func(_ http.ResponseWriter, request *http.Request, _ url.Values) bool {
		if slices.Contains(methods, request.Method) {
			request.Header.Del("If-Match")
		}
		return false
	}
}

func TestAnAWSThatDeniesIgnoresOrStalls(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 1, NoWorkloads: true})
	before := storeFiles(t, l)
	var denials atomic.Int32

	readOnly := denying(&denials, "TerminateInstances", "CreateTags", "CreateLaunchTemplateVersion", "ModifyLaunchTemplate")
	expectThrough(t, l, readOnly, exitDone, "rotate", "may only read", "Only a real run can tell")
	expectThrough(t, l, readOnly, exitRefused, "rotate --yes", "ec2:TerminateInstances", "ec2:CreateTags")
	expectThrough(t, l, denying(&denials, "ModifyLaunchTemplate"), exitRefused, "rotate -o json", "permission-denied", "ec2:ModifyLaunchTemplate")
	expectThrough(t, l, droppingIfMatch(http.MethodGet, http.MethodPut), exitRefused, "rotate", "ignored If-Match on a read")
	expectThrough(t, l, droppingIfMatch(http.MethodPut), exitDone, "rotate")
	if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) || l.Report().Replaced.Masters != 0 {
		t.Fatal("a dry run or a refused run changed something")
	}

	expectThrough(t, l, droppingIfMatch(http.MethodPut), exitRefused, "rotate --yes", "ignored If-Match on a write")
	after := storeFiles(t, l)
	if delete(after, "backups/rotator/conditions.txt"); !maps.EqualFunc(before, after, bytes.Equal) {
		t.Fatal("a run wrote to a store that ignores conditions")
	}

	denials.Store(0)
	const leafCerts = "rotate --yes --only leaf-certs"
	said := expectThrough(t, l, denying(&denials, "DetachInstances"), exitFailed, leafCerts, "allow autoscaling:DetachInstances")
	if denials.Load() != 1 {
		t.Errorf("the denied request was sent %d times: %s", denials.Load(), said)
	}

	var writes atomic.Int32
	expectThrough(t, l, func(_ http.ResponseWriter, request *http.Request, _ url.Values) bool {
		stalls := request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, checkpointFile) && writes.Add(1) == 2
		if stalls {
			<-request.Context().Done()
		}
		return stalls
	}, exitDone, leafCerts)
}
