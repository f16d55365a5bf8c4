package rotation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// Run is one invocation's work on a rotation.
type Run struct {
	Plan phases.Plan

	edges   Edges
	options Options
	stored  stored      // the checkpoint as it was read
	state   *checkpoint // what the checkpoint is to be
	journal *journal    // nil until the lease is held
	kind    runKind
	last    phases.Name // the last phase to run
	// refusal keeps the run from executing, but not from being previewed.
	refusal error
	notes   []string
	// previewing is true in a dry run.
	previewing bool
	// fleetAtStart is for the estimate.
	fleetAtStart roll.Fleet
	recent       recentFleet
	baseline     *baseline
	took         durations
	// mastersPromoted means that this run has seen every master sign with the incoming keys.
	mastersPromoted bool

	shape      phases.Cluster               // which credentials the cluster has
	keysets    map[string]pki.Keyset        // as last read
	unreadable []error                      // from describe, for preflight to report
	configs    map[string]kops.NodeupConfig // by instance group
	templates  map[cloud.Template]boot
	launches   launchCache
	userData   map[string]boot // of instances that no group launched
	ended      map[string]bool // terminated instances, whose Nodes and pods look ready for a while
	archive    *archive
	unlisted   []string // keysets and secrets that can be read, though the store's listing lacks them
	prober     *probe.Prober
	synced     bool // Nodes and pods have been listed
	driftHeld  bool // Karpenter's drift is or may be held, by this run or a killed one
	// staticTokenNames are those that the store had when the run began.
	staticTokenNames []string
	// secretsWrittenAt is when a secret that masters read at boot was last written by this rotation.
	secretsWrittenAt time.Time
	secretsSeenAt    time.Time // when this run learned of that, by its own clock
}

type runKind int

const (
	starting runKind = iota
	turning          // into a rollback or an emergency
	resuming
	idle // what was asked for is done
)

// Prepare reads the checkpoint and works out what the options ask for. It writes nothing.
func Prepare(ctx context.Context, edges Edges, options Options) (*Run, error) {
	r, err := open(ctx, edges, options)
	if err != nil {
		return nil, err
	}
	return r, r.resolve(ctx)
}

// look opens a cluster for a command that does not rotate. Its state is nil if none was ever begun.
func look(ctx context.Context, edges Edges) (*Run, error) {
	r, err := open(ctx, edges, Options{})
	if err != nil {
		return nil, err
	}
	if err := r.requireKeysets(phases.KubernetesCA); err != nil {
		return nil, err
	}
	r.useIdentity()
	if r.state == nil {
		return r, nil
	}
	r.kind = idle
	return r, r.replan()
}

// open reads the store as it is, for a run or for a command that only looks.
func open(ctx context.Context, edges Edges, options Options) (*Run, error) {
	if provider := edges.Cluster.Spec.CloudProvider; provider != "aws" {
		return nil, fault.Refused.Errorf("%s runs on %q, and rotator works only on AWS", edges.Cluster.Name, provider).
			WithHint("follow kOps' own procedure for rotating secrets")
	}
	r := &Run{
		edges: edges, options: options, baseline: &baseline{}, prober: &probe.Prober{Transport: edges.Probe},
		keysets: map[string]pki.Keyset{}, configs: map[string]kops.NodeupConfig{},
		templates: map[cloud.Template]boot{}, userData: map[string]boot{}, ended: map[string]bool{},
		launches: newLaunchCache(edges.Cloud),
	}
	var err error
	if r.stored, err = readCheckpoint(ctx, edges); err != nil {
		return nil, err
	}
	if r.state = r.stored.state; r.state != nil {
		r.baseline.record.Store(r.state.Baseline)
	}
	return r, r.describe(ctx)
}

// describe finds what the cluster has. What cannot be read is left for preflight to report.
func (r *Run) describe(ctx context.Context) error {
	cluster := r.edges.Cluster
	names, err := cluster.KeysetNames(ctx)
	if err != nil {
		return err
	}
	secrets, err := cluster.SecretNames(ctx)
	if err != nil {
		return err
	}
	listed := slices.Clone(names)
	unlisted, err := cluster.UnlistedSecrets(ctx, secrets)
	if err != nil {
		r.unreadable = append(r.unreadable, err)
	}
	secrets = append(secrets, unlisted...)
	if err := r.readConfigs(ctx); err != nil {
		r.unreadable = append(r.unreadable, err)
	}
	r.staticTokenNames = slices.DeleteFunc(secrets, func(name string) bool { return !slices.Contains(kops.StaticTokens, name) })
	// A keyset that machines hold counts even if the store has lost it, so that the loss is reported.
	for _, config := range r.configs {
		for name := range config.Signers {
			names = append(names, name)
		}
	}
	names = append(names, phases.KubernetesCA)
	r.shape = phases.Cluster{
		Keysets:       slices.Compact(slices.Sorted(slices.Values(names))),
		HasTokens:     len(r.staticTokenNames) > 0,
		TokenAuthFile: cluster.Spec.KubeAPIServer.TokenAuthFile != "",
	}
	if cluster.Spec.EncryptionConfig {
		resources, err := r.encryptedResources(ctx)
		if err != nil {
			r.unreadable = append(r.unreadable, err)
		}
		r.shape.HasEncryptionKey = len(resources) > 0
	}
	for _, name := range r.shape.Credentials() {
		if !phases.IsKeyset(name) {
			continue
		}
		if read, err := cluster.Keyset(ctx, name); err != nil {
			r.unreadable = append(r.unreadable, err)
		} else {
			r.keysets[name] = read.Keyset
			if !slices.Contains(listed, name) {
				unlisted = append(unlisted, name)
			}
		}
	}
	r.unlisted = unlisted
	return context.Cause(ctx)
}

// requireKeysets fails unless describe could read all of these.
func (r *Run) requireKeysets(names ...string) error {
	for _, name := range names {
		if _, read := r.keysets[name]; !read {
			return errors.Join(r.unreadable...)
		}
	}
	return nil
}

// replan makes the plan for the state and picks the phases that the options ask for.
func (r *Run) replan() error {
	r.Plan = phases.New(r.shape, phases.Choices{Strategy: r.state.Strategy, Credentials: r.state.Credentials, NodeRolls: r.state.NodeRolls})
	r.last = r.Plan[len(r.Plan)-1].Name
	if typed := cmp.Or(r.options.Phase, r.options.Until); typed != "" {
		var err error
		if r.last, err = words.Choose(string(r.state.Strategy)+" phase", typed, r.state.Strategy.Names()); err != nil {
			return err
		}
	}
	if r.state.done(r.last) {
		r.kind = idle
	}
	if r.options.Phase != "" && r.refusal == nil {
		r.refusal = r.checkEarlierPhases()
	}
	return nil
}

// checkEarlierPhases lets --phase skip only phases that have no steps.
func (r *Run) checkEarlierPhases() error {
	for _, phase := range r.selected() {
		if phase.Name != r.last && len(phase.Steps) > 0 {
			return fault.Refused.Errorf("cannot run %s: %s is not done", r.last, phase.Name).
				WithHint("run --phase %s first, or --until %s", phase.Name, r.last)
		}
	}
	return nil
}

// selected is the phases that this run has to run.
func (r *Run) selected() phases.Plan {
	var selected phases.Plan
	for _, phase := range r.Plan {
		if r.kind != idle && !r.state.done(phase.Name) {
			selected = append(selected, phase)
		}
		if phase.Name == r.last {
			break
		}
	}
	return selected
}
