package model

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/probe"
	"rotator/internal/words"
)

// etcd's ports and volumes exist only in a shape with etcdMembers, because its handshakes cost more than the rest of a run.

func (s shape) etcdClusters() string {
	masters := slices.DeleteFunc(s.allGroups(), func(g groupShape) bool { return g.role != kops.ControlPlane })
	members := strings.Join(words.Map(masters, func(g groupShape) string { return "{instanceGroup: " + g.name + "}" }), ", ")
	clusters := "{name: main, etcdMembers: [" + members + "]}"
	if s.eventsEtcd {
		clusters += ", {name: events, etcdMembers: [" + members + "]}"
	}
	return "etcdClusters: [" + clusters + "]"
}

var etcdPorts = map[int]credential{
	4001: etcdClientsCA, 2380: etcdPeersCA, 3996: etcdManagerCA,
	4002: etcdClientsCA, 2381: eventsPeersCA, 3997: eventsManagerCA,
}

func (w *world) shakeHands(m *machine, request probe.Request) (probe.Response, error) {
	ca := etcdPorts[request.Port]
	if !request.GRPC && time.Now().Before(m.etcdKeysGoneUntil) {
		return probe.Response{}, errors.New("remote error: tls: internal error")
	}
	leaf := *keyOf(ca, m.credentials[ca].signs).leaf(m.id)
	leaf.RawSubjectPublicKeyInfo = fmt.Append(nil, m.group, request.Port, w.etcdKeyOf(m))
	if !m.credentials.accepts(ca, pool().bySubject[ca][string(request.Certificate.Leaf.RawIssuer)]) {
		return probe.Response{Status: http.StatusUnauthorized, Certificate: &leaf}, nil
	}
	return probe.Response{Status: http.StatusOK, Certificate: &leaf}, nil
}

// etcdKeyOf counts the earlier masters of a group that left their volumes without keys.
func (w *world) etcdKeyOf(m *machine) (generation int) {
	for _, earlier := range w.machines[:m.id] {
		if earlier.group == m.group && !earlier.terminatedAt.IsZero() && earlier.terminatedAt.Before(earlier.etcdKeysGoneUntil) {
			generation++
		}
	}
	return generation
}

// List has one Secret under each key that encrypts any.
func (n network) List(ctx context.Context, request probe.Request, prefix string, visit func(probe.Stored)) error {
	return n.do(ctx, call{probes, "List", prefix, reads}, func(w *world) error {
		if _, err := w.dial(request); err != nil {
			return err
		}
		for i, identity := range w.encryptionKeys {
			if name, _, _ := strings.Cut(identity, ":"); w.encrypted.has(original << i) {
				visit(probe.Stored{Key: fmt.Sprint(prefix, "default/", i), Header: "k8s:enc:aescbc:v1:" + name + ":"})
			}
		}
		return nil
	})
}

func (client) Shelves(context.Context, []string) ([]kube.Shelf, error) {
	return []kube.Shelf{kubeapi.ShelfOf(schema.GroupResource{Resource: "secrets"})}, nil
}

func (c client) CanTakeEtcdKeys(ctx context.Context, id string) error {
	return c.request(ctx, "CanTakeEtcdKeys", id, reads, func(*world) error { return nil })
}

func (c client) TakeEtcdKeys(ctx context.Context, id string, hold time.Duration) error {
	return c.request(ctx, "TakeEtcdKeys", id, writes, func(w *world) error {
		m := w.machineNamed(id)
		if m == nil || !m.up() {
			return errors.New("its Node is not ready")
		}
		m.etcdKeysGoneUntil = time.Now().Add(hold)
		return nil
	})
}

// Relay would lead nowhere: the model has no port-forward.
func (client) Relay(context.Context, string, string, []int) (func(), error) {
	return nil, errUnreachable
}
