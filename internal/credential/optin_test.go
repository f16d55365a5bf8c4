package credential

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/probe"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// optInCluster is a state store, an API and a checkpoint in memory. Each write takes a minute of its clock.
type optInCluster struct {
	Kubernetes
	kube.Cache
	progress.Reporter
	t       *testing.T
	now     time.Time
	state   *checkpoint.State
	kind    intent.Kind
	given   map[string][]byte
	files   map[string]store.Object
	secrets map[kube.Ref]kube.Secret
	cilium  kube.Cilium
	nodes   []kube.Node
	pods    []kube.Pod
}

func newOptInCluster(t *testing.T, credential, spec string) *optInCluster {
	c := &optInCluster{t: t, now: time.Now(), files: map[string]store.Object{}, secrets: map[kube.Ref]kube.Secret{}}
	c.put("config", []byte("{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, spec: {"+spec+"}}"))
	c.state = &checkpoint.State{ID: "first", Archive: "archive", Strategy: phases.Graceful, Credentials: []string{credential}}
	return c
}

func (c *optInCluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// run opens the cluster afresh, as each command does.
func (c *optInCluster) run() *Set {
	cluster, err := kops.Open(c.t.Context(), c, "state", "c")
	c.must(err)
	stored, err := observe.ReadStore(c.t.Context(), cluster)
	c.must(err)
	if c.state.Since.IsZero() {
		c.state.Since = c.tick()
	}
	machines := observe.NewMachines(nil)
	picture := observe.Picture{Store: stored, Machines: machines, API: observe.NewAPI(c, machines)}
	set, err := Find(c.t.Context(), &Scope{Picture: picture, Journal: c, Kube: c, Progress: c, Prober: &probe.Prober{}})
	c.must(err)
	c.must(set.API.Sync(c.t.Context()))
	set.Course = intent.Look(set.Offers, c.state)
	set.Course.Kind, set.Course.Files = c.kind, c.given
	return set
}

func (c *optInCluster) rollBack() {
	c.state.Rollback, c.state.Since, c.kind, c.given = &checkpoint.Rollback{}, c.tick(), intent.Turning, nil
}

// expectFindings takes their codes, joined by spaces.
func (c *optInCluster) expectFindings(want string) {
	c.t.Helper()
	findings := c.run().Check(c.t.Context())
	if got := strings.Join(words.Map(findings, func(f finding.Finding) string { return f.Code }), " "); got != want {
		c.t.Errorf("found %v, want %q", findings, want)
	}
}

// deliver looks until nothing is awaited, but not for ever, and returns what still is.
func (c *optInCluster) deliver(at phases.Trust) (awaited string) {
	c.t.Helper()
	for range 5 {
		state, err := c.run().Deliver(c.t.Context(), at)
		c.must(err)
		if awaited = state.For; awaited == "" {
			break
		}
	}
	return awaited
}

// oldWorksIn names the verifiers that the proof convicts.
func (c *optInCluster) oldWorksIn() (verifiers []string) {
	set := c.run()
	c.must(set.Reread(c.t.Context()))
	checks, err := rotated[credential](set)[0].prove(c.t.Context(), set.witness(nil))
	c.must(err)
	for _, row := range checks {
		if row.Old == report.Accepted {
			verifiers = append(verifiers, row.Verifier)
		}
	}
	return verifiers
}

func (c *optInCluster) tick() time.Time {
	c.now = c.now.Add(time.Minute)
	return c.now
}

func (c *optInCluster) put(name string, data []byte) {
	c.files["state/c/"+name] = store.Object{Data: data, ModifiedAt: c.tick()}
}

func (c *optInCluster) putSecret(name, value string) {
	c.put("secrets/"+name, fmt.Appendf(nil, `{"Data": %q}`, base64.StdEncoding.EncodeToString([]byte(value))))
}

func (c *optInCluster) Get(_ context.Context, url string) (store.Object, error) {
	if object, exists := c.files[url]; exists {
		return object, nil
	}
	return store.Object{}, store.ErrNotFound
}

func (c *optInCluster) List(_ context.Context, folder string) ([]string, error) {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.files)), func(url string) bool { return !strings.HasPrefix(url, folder+"/") }), nil
}

func (c *optInCluster) Put(_ context.Context, url string, data []byte, _ string) (string, error) {
	c.files[url] = store.Object{Data: data, ModifiedAt: c.tick()}
	return "", nil
}

func (c *optInCluster) Delete(_ context.Context, url string) error {
	delete(c.files, url)
	return nil
}

func (c *optInCluster) Save(_ context.Context, edit func(*checkpoint.State)) error {
	edit(c.state)
	return nil
}

func (c *optInCluster) Secret(_ context.Context, ref kube.Ref) (kube.Secret, bool, error) {
	secret, exists := c.secrets[ref]
	return secret, exists, nil
}

func (c *optInCluster) TLSSecrets(context.Context, string) ([]kube.Secret, error) {
	return slices.Collect(maps.Values(c.secrets)), nil
}

func (c *optInCluster) WriteSecret(_ context.Context, secret kube.Secret) error {
	maps.Copy(c.secrets[secret.Ref].Data, secret.Data)
	c.tick()
	return nil
}

func (c *optInCluster) State() *checkpoint.State                            { return c.state }
func (c *optInCluster) Leased() bool                                        { return true }
func (c *optInCluster) Info(string)                                         {}
func (c *optInCluster) UseIdentity(kube.Identity)                           {}
func (c *optInCluster) Sync(context.Context) error                          { return nil }
func (c *optInCluster) Now(context.Context) (time.Time, error)              { return c.now, nil }
func (c *optInCluster) Nodes() []kube.Node                                  { return slices.Clone(c.nodes) }
func (c *optInCluster) Pods() []kube.Pod                                    { return slices.Clone(c.pods) }
func (c *optInCluster) Cilium(context.Context) (kube.Cilium, error)         { return c.cilium, nil }
func (c *optInCluster) CABundles(context.Context) ([]kube.CABundles, error) { return nil, nil }
func (c *optInCluster) TryWriteSecret(context.Context, kube.Secret) error   { return nil }
