package network

import (
	"io"
	"net/http"
	"sync"
)

// ServiceIP is the address at which pods find the API.
const ServiceIP = "100.64.0.1"

// Routes maps the addresses that instances have in the cloud to where they really listen.
type Routes struct {
	dialers sync.Map
}

// Add routes an address until the returned function is called.
func (r *Routes) Add(address string, dial Dialer) (remove func()) {
	r.dialers.Store(address, &dial)
	// The cloud may have given the address to another instance by then.
	return func() { r.dialers.CompareAndDelete(address, &dial) }
}

// Find returns the way to an address, or nil.
func (r *Routes) Find(address string) Dialer {
	if dial, ok := r.dialers.Load(address); ok {
		return *dial.(*Dialer)
	}
	return nil
}

// Proxy serves HTTP CONNECT to the addresses that it has a Dialer for. It never dials what a client names.
type Proxy func(address string) Dialer

func (find Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	dial := find(r.Host)
	if r.Method != http.MethodConnect || dial == nil {
		http.Error(w, "the lab has no route to "+r.Host, http.StatusBadGateway)
		return
	}
	server, err := dial(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		join(client, buffered, server)
	}
}
