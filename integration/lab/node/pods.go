package node

import (
	"context"
	"encoding/json"
	"net"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rotator/integration/lab/report"
	"rotator/integration/lab/traffic"
)

// callsPerSecond caps the calls of all simulated pods together, since each costs two TLS handshakes.
const callsPerSecond = 20

// Pods puts the API calls of pods in the report.
type Pods struct {
	meter *report.Meter
	admin kubernetes.Interface
	limit *rate.Limiter
}

// NewPods needs an administrator's client to tell a reissued token from a refused one.
func NewPods(meter *report.Meter, admin kubernetes.Interface) *Pods {
	return &Pods{meter: meter, admin: admin, limit: rate.NewLimiter(callsPerSecond, callsPerSecond)}
}

// Turn waits until a pod may make a call.
func (p *Pods) Turn(ctx context.Context) error { return p.limit.Wait(ctx) }

// Count records one call.
func (p *Pods) Count(who string, result traffic.Result) {
	p.meter.Request(who, result.Kind, result.Why)
}

// Caller is a running pod that calls the API.
type Caller struct {
	traffic.Identity
	pods *Pods
	// End must be called when the pod stops.
	End func()
}

// Start notes that a pod has read its credentials.
func (p *Pods) Start(id traffic.Identity) Caller {
	caller := Caller{Identity: id, pods: p, End: func() {}}
	if id.Secret != "" {
		caller.End = p.meter.PodHolds(id.Namespace+"/"+id.Secret, id.Token)
	}
	return caller
}

// Done records one call. A 401 is set apart only if the pod's token Secret has really been reissued.
func (c Caller) Done(ctx context.Context, result traffic.Result) {
	if result.Wrote != 0 {
		c.pods.meter.Wrote(result.Wrote)
	}
	if c.Secret != "" && result == traffic.Classify(traffic.ErrUnauthorized) {
		secret, err := c.pods.admin.CoreV1().Secrets(c.Namespace).Get(context.WithoutCancel(ctx), c.Secret, metav1.GetOptions{})
		if err == nil && report.DigestOf(secret.Data[corev1.ServiceAccountTokenKey]) != c.Token {
			result.Kind = report.SecretGap
		}
	}
	c.pods.Count("pod "+c.Namespace+"/"+c.Name, result)
}

// TakeReports counts what the containers of a real node report, until the node is told to shut down.
func (p *Pods) TakeReports(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			stopWaiting := context.AfterFunc(ctx, func() { conn.Close() })
			defer stopWaiting()
			stream := json.NewDecoder(conn)
			var pod traffic.Identity
			if stream.Decode(&pod) != nil {
				return
			}
			caller := p.Start(pod)
			defer caller.End()
			for {
				var result traffic.Result
				if stream.Decode(&result) != nil {
					return
				}
				caller.Done(ctx, result)
			}
		}()
	}
}
