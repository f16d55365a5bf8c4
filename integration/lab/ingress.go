package lab

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/network"
)

const (
	// ingressPort is the node port of the Service samples/ingress.
	ingressPort = 30080
	// ingressLag is how often its balancer follows the Nodes and checks its targets.
	ingressLag  = 3 * time.Second
	ingressPace = 200 * time.Millisecond
)

type ingressTarget struct {
	node string
	dial network.Dialer
}

// askIngress is the ingress's load balancer, and a client outside that never tries a request twice.
// It returns once the balancer has every node, and asks until ctx ends.
func (l *lab) askIngress(ctx, starting context.Context) error {
	var registered []ingressTarget
	var healthy atomic.Pointer[[]ingressTarget]
	check := func() error {
		// While the API is down, the balancer keeps the targets that it has.
		if listed, err := l.ingressTargets(ctx); err == nil {
			registered = listed
		}
		passing := slices.DeleteFunc(slices.Clone(registered), func(t ingressTarget) bool { return t.dial.Check(ctx) != nil })
		healthy.Store(&passing)
		if len(passing) < l.Nodes {
			return errors.New("the ingress does not answer on every node")
		}
		return nil
	}
	if err := follow.Retry(starting, follow.Pace, check); err != nil {
		return err
	}
	l.tasks.Go(func() {
		for follow.Sleep(ctx, ingressLag) {
			_ = check() // the requests show whether it matters
		}
	})
	l.tasks.Go(func() {
		for turn := 0; follow.Sleep(ctx, ingressPace); turn++ {
			targets := *healthy.Load()
			if len(targets) == 0 {
				l.meter.IngressRequest("its balancer", errors.New("no target is healthy"))
				continue
			}
			target := targets[turn%len(targets)]
			l.tasks.Go(func() {
				transport := &http.Transport{DialContext: target.dial.DialContext, DisableKeepAlives: true}
				l.meter.IngressRequest(target.node, follow.CheckOK(ctx, transport, "http://ingress/"))
			})
		}
	})
	return nil
}

// ingressTargets are the Nodes that the cloud controller would register.
func (l *lab) ingressTargets(ctx context.Context) ([]ingressTarget, error) {
	ctx, cancel := context.WithTimeout(ctx, ingressLag)
	defer cancel()
	nodes, err := l.admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + corev1.LabelNodeExcludeBalancers})
	if err != nil {
		return nil, err
	}
	var targets []ingressTarget
	for _, n := range nodes.Items {
		for _, address := range n.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				targets = append(targets, ingressTarget{n.Name, l.real.VPC.To(network.Join(address.Address, ingressPort))})
			}
		}
	}
	return targets, nil
}
