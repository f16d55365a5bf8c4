package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"rotator/internal/kops"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/pki"
)

// simulatedVPC counts the requests that go each way.
type simulatedVPC struct {
	Transport
	answer func(Request) (Response, error)

	mu   sync.Mutex
	went [2]int
}

func (v *simulatedVPC) Do(_ context.Context, request Request) (Response, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if request.ForwardTo == "" {
		v.went[direct]++
	} else {
		v.went[forward]++
	}
	return v.answer(request)
}

var errTimeout = errors.New("timed out")

func fleetOf(group string, size int) (instances []cloud.Instance) {
	for i := range size {
		instances = append(instances, cloud.Instance{ID: fmt.Sprint(group, i), Address: fmt.Sprint(group, i), InstanceGroup: group})
	}
	return instances
}

func TestKubeletsAreReachedByWhicheverWayIsOpen(t *testing.T) {
	const size = 50
	for name, test := range map[string]struct {
		open         func(Request) bool
		answers      int
		first, again [2]int // requests by way
	}{
		"from inside":           {func(Request) bool { return true }, size, [2]int{size, 0}, [2]int{size, 0}},
		"from outside":          {func(r Request) bool { return r.ForwardTo != "" }, size, [2]int{sampled, size}, [2]int{0, size}},
		"with no way":           {func(Request) bool { return false }, 0, [2]int{sampled, sampled}, [2]int{sampled, sampled}},
		"with one that is down": {func(r Request) bool { return r.Address != "a0" }, size - 1, [2]int{size, 1}, [2]int{size, 1}},
	} {
		vpc := &simulatedVPC{answer: func(request Request) (Response, error) {
			if !test.open(request) {
				return Response{}, errTimeout
			}
			return Response{Status: http.StatusOK}, nil
		}}
		prober := &Prober{Transport: vpc}
		for _, want := range [][2]int{test.first, test.again} {
			vpc.went = [2]int{}
			servers := prober.TryKubelets(t.Context(), fleetOf("a", size), Request{})
			if len(servers) != size || servers[size-1].Name != "a49" {
				t.Fatalf("%s: the answers are not one for each instance", name)
			}
			if answers := len(slices.DeleteFunc(servers, func(s Server) bool { return s.Err != nil })); answers != test.answers || vpc.went != want {
				t.Errorf("%s: %d answers to %v requests, want %d to %v", name, answers, vpc.went, test.answers, want)
			}
		}
	}
}

func TestAClosedGroupDoesNotHideAnother(t *testing.T) {
	prober := &Prober{Transport: &simulatedVPC{answer: func(request Request) (Response, error) {
		if strings.HasPrefix(request.Address, "closed") {
			return Response{}, errTimeout
		}
		return Response{Status: http.StatusOK}, nil
	}}}
	servers := prober.TryKubelets(t.Context(), append(fleetOf("closed", 10), fleetOf("open", 10)...), Request{})
	if i := slices.IndexFunc(servers, answered); i != 10 || servers[19].Err != nil {
		t.Errorf("the first answer is number %d", i)
	}
	if got := servers[0].Err.Error(); got != "directly: timed out; by port-forward: timed out" {
		t.Errorf("the reason is %q", got)
	}
}

func TestPortForwardOverrulesAStrangerAtTheSameAddress(t *testing.T) {
	ca := newCA("ca")
	prober := &Prober{Transport: &simulatedVPC{answer: func(request Request) (Response, error) {
		if request.ForwardTo == "" {
			return Response{Status: http.StatusUnauthorized, Certificate: newLeaf(newCA("another cluster's")).Certificate}, nil
		}
		return Response{Status: http.StatusOK, Certificate: newLeaf(ca).Certificate}, nil
	}}}
	if got := verdictOf(prober.TryEtcd(t.Context(), []Knock{{localMember(kops.EtcdPeer, 2380), ca, pki.Keyset{Keys: []pki.Key{ca}}}})[0]); got != "accepted" {
		t.Errorf("got %s", got)
	}
}

func TestOneRelayServesAMastersManagersAndEnds(t *testing.T) {
	ca := newCA("ca")
	var knocks []Knock
	members := []kops.EtcdMember{{InstanceGroup: "a"}}
	for _, member := range Members([]kops.EtcdCluster{{Name: "main", Members: members}, {Name: "events", Members: members}}, append(fleetOf("a", 1), fleetOf("api", 1)...)) {
		knocks = append(knocks, Knock{member, ca, pki.Keyset{Keys: []pki.Key{ca}}})
	}
	var relayed []int
	var started []string
	prober := &Prober{Transport: &simulatedVPC{answer: func(request Request) (Response, error) {
		if onLoopback := request.Port/100 != 39 || slices.Contains(relayed, request.Port); request.ForwardTo == "" || !onLoopback {
			return Response{}, errTimeout
		}
		return Response{Status: http.StatusOK}, nil
	}}}
	try := func() string { return strings.Join(words.Map(prober.TryEtcd(t.Context(), knocks), verdictOf), " ") }
	if got := try(); got != "accepted accepted unproven accepted accepted unproven" {
		t.Errorf("with no relay: %s", got)
	}

	prober.Relay = func(_ context.Context, id, _ string, ports []int) (func(), error) {
		relayed, started = ports, append(started, fmt.Sprint(id, ports))
		return func() { relayed = nil }, nil
	}
	if got := try(); strings.Contains(got, "unproven") || relayed != nil || !slices.Equal(started, []string{"a0[3996 3997]"}) {
		t.Errorf("%s, after the relays %v, of which %v still run", got, started, relayed)
	}

	prober.Relay = func(context.Context, string, string, []int) (func(), error) {
		return nil, errors.New("a policy forbids it")
	}
	if err := prober.TryEtcd(t.Context(), knocks)[2].Err; err == nil || !strings.Contains(err.Error(), "relay pod: a policy forbids it") {
		t.Errorf("a refused relay gave %v", err)
	}
}
