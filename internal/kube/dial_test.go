package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDialGoesThroughTheKubeconfigsProxy(t *testing.T) {
	const member = "member.invalid:4001"
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if _, password, _ := r.BasicAuth(); r.Method != http.MethodConnect || r.Host != member || password != "hunter2" {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			_, _ = io.CopyN(conn, conn, 5)
		}
	}))
	defer proxy.Close()
	with := func(password string) Endpoint {
		return Endpoint{ProxyURL: strings.Replace(proxy.URL, "//", "//operator:"+password+"@", 1)}
	}

	conn, err := with("hunter2").Dial(t.Context(), member)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "hello")
	if read, err := io.ReadAll(conn); string(read) != "hello" {
		t.Errorf("read %q, %v", read, err)
	}
	if _, err := with("hunter3").Dial(t.Context(), member); err == nil || !strings.Contains(err.Error(), "407") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a wrong password gave %v", err)
	}
}
