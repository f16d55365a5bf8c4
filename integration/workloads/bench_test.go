package workloads

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/integration/lab/labtest"
)

var reloaderAuto = pairs{rAuto: "true"}

// All programs get the same manifests.
var forEveryPeer = pairs{rAuto: "true", wUpdate: "true"}

// contender is a program with its default settings, unless its name says otherwise.
type contender struct {
	name, program string
	args, env     []string
	peer          bool
}

func BenchmarkController(b *testing.B) {
	c := startCluster(b, labtest.Options{Nodes: 2, NoEncryption: true})
	ours := []string{"controller", "--metrics-address=0", "--health-address=0", "--wave"}
	rotator := contender{name: "rotator", program: c.rotator, args: ours}
	reloader := contender{name: "Reloader", program: os.Getenv(reloaderVariable), peer: true}
	wave := contender{name: "Wave", program: os.Getenv(waveVariable), peer: true}
	unlimitedWave := contender{name: "Wave-with-no-rate-limit", program: wave.program, peer: true, args: []string{"--update-rate=1000", "--update-burst=1000"}}
	undebounced := contender{name: "rotator-with-no-debounce", program: c.rotator, args: append(slices.Clone(ours), "--debounce=0")}
	paging := contender{name: "rotator-with-no-streamed-lists", program: c.rotator, args: ours, env: []string{"KUBE_FEATURE_WatchListClient=false"}}

	spaces := 0
	measure := func(name string, run func(*testing.B, *space, contender), contenders ...contender) {
		for _, who := range contenders {
			b.Run(name+"/"+who.name, func(b *testing.B) {
				if who.program == "" {
					b.Skipf("set %s and %s to the paths of their binaries to compare", reloaderVariable, waveVariable)
				}
				spaces++
				s := c.newSpace(b, fmt.Sprint("bench-", spaces), nil)
				run(b, s, who)
				b.ReportMetric(0, "ns/op")
				must(b, s.api.DeleteAllOf(b.Context(), &appsv1.Deployment{}, client.InNamespace(s.name)))
				eventually(b, "pods left", 0, func() int {
					var pods corev1.PodList
					must(b, s.api.List(b.Context(), &pods, client.InNamespace(s.name)))
					return len(pods.Items)
				})
			})
		}
	}
	measure("ChangeToLastOf40Patches", lastOfFortyPatches, rotator, undebounced, reloader, wave, unlimitedWave)
	measure("OneKeyOf40", rolloutsForOneKey, rotator, reloader, wave)
	measure("UnusedChange", readsForAnUnusedChange, rotator, reloader, wave)
	filled := false
	measure("10000SecretsOf20KiB", func(b *testing.B, s *space, who contender) {
		if !filled {
			filled = true
			fillWithSecrets(s, 10_000, 20<<10)
		}
		peakMemory(b, s, who)
	}, rotator, paging, reloader, wave)
}

// run returns once the contender has delivered a change, which shows that it has read the cluster.
func (who contender) run(s *space, kubeconfig, server string) *process {
	s.secret("canary", pairs{"n": "0"})
	s.create(app{Name: "canary", Annotations: forEveryPeer, Container: envKey("canary", "n")}.manifest())
	env := append([]string{"KUBECONFIG=" + kubeconfig}, who.env...)
	var p *process
	if who.peer {
		p = startIsolated(s.t, []string{server}, env, who.program, who.args...)
	} else {
		p = startProcess(s.t, env, who.program, who.args...)
	}
	eventually(s.t, who.name+" works", true, func() bool {
		s.set("canary", "n", rand.Text())
		time.Sleep(2 * time.Second)
		return s.rolloutsOf("canary") > 1 // the first may be Wave's at first sight
	})
	return p
}

func startForty(s *space, who contender, keyOf func(int) string) []app {
	apps := fortyUsers(s, forEveryPeer, keyOf)
	for _, a := range apps {
		s.create(a.manifest())
	}
	who.run(s, s.lab.Dir.AdminKubeconfig(), s.lab.Admin.Host)
	return apps
}

func awaitQuiet(s *space, apps []app) {
	for _, a := range apps {
		s.awaitPods(a.Name, 1)
	}
	time.Sleep(5 * time.Second) // long enough for a client's rate limiter to fill up
	s.forgetRollouts()
}

func lastOfFortyPatches(b *testing.B, s *space, who contender) {
	apps := startForty(s, who, func(int) string { return "password" })
	var seconds []float64
	for range 5 {
		awaitQuiet(s, apps)
		changed := time.Now()
		s.set("shared", "password", rand.Text())
		eventually(b, "rollouts", 40, func() int { return strings.Count(s.rollouts(), ":1") })
		s.mutex.Lock()
		seconds = append(seconds, s.lastEdit.Sub(changed).Seconds())
		s.mutex.Unlock()
	}
	slices.Sort(seconds)
	b.ReportMetric(seconds[len(seconds)/2], "s-median")
	b.ReportMetric(seconds[len(seconds)-1], "s-worst")
}

func rolloutsForOneKey(b *testing.B, s *space, who contender) {
	awaitQuiet(s, startForty(s, who, ownKey))
	s.set("shared", ownKey(7), "2")
	time.Sleep(15 * time.Second)
	b.ReportMetric(float64(strings.Count(s.rollouts(), ":")), "rollouts")
}

func readsForAnUnusedChange(b *testing.B, s *space, who contender) {
	const changes = 10
	var reads atomic.Int64
	s.secret("unused", pairs{"a": "0"})
	kubeconfig, server := s.proxy(s.lab.Admin, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			reads.Add(1)
		}
		return false
	})
	p := who.run(s, kubeconfig, server)
	defer p.kill()
	time.Sleep(3 * time.Second)
	if reads.Swap(0) == 0 {
		b.Fatal("the proxy saw no read at start-up, so it does not count")
	}
	for range changes {
		s.set("unused", "a", rand.Text())
		time.Sleep(time.Second)
	}
	time.Sleep(3 * time.Second)
	b.ReportMetric(float64(reads.Load())/changes, "reads/change")
}

func fillWithSecrets(s *space, count, size int) {
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range count {
		writers.Go(func() error {
			value := make([]byte, size)
			rand.Read(value)
			return s.api.Create(s.t.Context(), &corev1.Secret{ObjectMeta: s.meta(fmt.Sprint("filler-", i)), Data: map[string][]byte{"value": value}})
		})
	}
	must(s.t, writers.Wait())
}

func peakMemory(b *testing.B, s *space, who contender) {
	p := who.run(s, s.lab.Dir.AdminKubeconfig(), s.lab.Admin.Host)
	time.Sleep(10 * time.Second)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	must(b, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(peak, &kibibytes)
	must(b, err)
	b.ReportMetric(kibibytes/1024, "peak-MiB")
}
