package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"rotator/internal/kube"
)

const largestComplaint = 1 << 10

// Forward connects to a port on an instance's own loopback, by port-forward to a pod that shares its network.
// The connection ends with ctx.
func (c *Client) Forward(ctx context.Context, instanceID string, port int) (net.Conn, error) {
	pod, err := c.hostNetworkPod(ctx, instanceID)
	if err != nil {
		return nil, err
	}
	wire, err := c.upgrade(ctx, pod)
	if err != nil {
		return nil, fmt.Errorf("pod %s: %w", pod, err)
	}
	context.AfterFunc(ctx, func() { wire.Close() })
	conn, err := openStreams(wire, port)
	if err != nil {
		wire.Close()
		return nil, fmt.Errorf("pod %s: %w", pod, err)
	}
	return conn, nil
}

func (c *Client) hostNetworkPod(ctx context.Context, instanceID string) (kube.Pod, error) {
	node, cached := c.NodeOf(instanceID)
	pods := c.PodsOn(node.Name)
	if !cached {
		master, err := c.masterNode(ctx, instanceID)
		if err != nil {
			return kube.Pod{}, err
		}
		if pods, err = c.LivePodsOn(ctx, master.Name); err != nil {
			return kube.Pod{}, err
		}
	}
	return wayIn(pods)
}

// wayIn prefers the pods that last as long as their machine.
func wayIn(pods []kube.Pod) (kube.Pod, error) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return !pod.HostNetwork || !pod.Started || pod.Terminating })
	if len(pods) == 0 {
		return kube.Pod{}, errors.New("it runs no host-network pod")
	}
	rank := func(pod kube.Pod) int { return slices.Index([]string{kube.DaemonSet, kube.Static}, pod.Workload.Kind) }
	return slices.MinFunc(pods, func(a, b kube.Pod) int { return cmp.Or(rank(b)-rank(a), strings.Compare(a.String(), b.String())) }), nil
}

// masterNode does without the cache, which an emergency has no time to fill.
func (c *Client) masterNode(ctx context.Context, instanceID string) (*corev1.Node, error) {
	nodes, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: masterRoles[0]})
	if err != nil {
		return nil, err
	}
	for i := range nodes.Items {
		if TrimNode(&nodes.Items[i]).InstanceID == instanceID {
			return &nodes.Items[i], nil
		}
	}
	return nil, errors.New("it has no Node")
}

// upgrade goes through net/http, because client-go's own upgrade waits for its answer without a limit.
func (c *Client) upgrade(ctx context.Context, pod kube.Pod) (net.Conn, error) {
	shared, err := c.admin.transport()
	if err != nil {
		return nil, err
	}
	transport := shared.Clone()
	transport.Protocols, transport.TLSNextProto, transport.TLSClientConfig.NextProtos = new(http.Protocols), nil, nil
	transport.Protocols.SetHTTP1(true)
	defer transport.CloseIdleConnections()

	var wire upgraded
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { wire.Conn = got.Conn }})
	url := c.typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "rotator")
	request.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
	request.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
	request.Header.Set(httpstream.HeaderProtocolVersion, "portforward.k8s.io")
	reply, err := transport.RoundTrip(request) //nolint:bodyclose // the body is the connection
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusSwitchingProtocols {
		// It reads the API's Status out of the refusal, and closes the body.
		_, err := new(spdy.SpdyRoundTripper).NewConnection(reply)
		return nil, err
	}
	wire.buffered = reply.Body
	return wire, nil
}

// upgraded reads through net/http's buffer, which may hold the first bytes.
type upgraded struct {
	net.Conn
	buffered io.Reader
}

func (u upgraded) Read(p []byte) (int, error) { return u.buffered.Read(p) }

func openStreams(wire net.Conn, port int) (net.Conn, error) {
	session, err := spdy.NewClientConnection(wire)
	if err != nil {
		return nil, err
	}
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(headers)
	}
	complaints, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	complaint := sync.OnceValue(func() error {
		if said, _ := io.ReadAll(io.LimitReader(complaints, largestComplaint)); len(said) > 0 {
			return errors.New(string(said))
		}
		return io.EOF
	})
	go complaint() //nolint:errcheck // a stream that nobody reads holds up the other
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	return forwarded{wire, session, data, complaint}, nil
}

// forwarded is the one connection of a port-forward.
type forwarded struct {
	net.Conn
	session   httpstream.Connection
	data      httpstream.Stream
	complaint func() error
}

func (f forwarded) Write(p []byte) (int, error) { return f.data.Write(p) }

// Read ends with the kubelet's reason, such as that nothing listens on the port.
func (f forwarded) Read(p []byte) (int, error) {
	n, err := f.data.Read(p)
	if errors.Is(err, io.EOF) {
		err = f.complaint()
	}
	return n, err
}

func (f forwarded) Close() error {
	return errors.Join(f.session.Close(), f.Conn.Close())
}
