// Package credential says what each kind of credential means: whether a cluster has it, how it is
// written for a point of trust, who holds it, how it is proven, and what undoing it brings back.
//
// Each kind is one file. It implements credential, and whichever of the other interfaces here apply to it.
package credential

import (
	"context"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/copies"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

// kind is a line of the table.
type kind struct {
	// name is that of its one credential. A kind with several has owns instead.
	name string
	owns func(name string) bool
	// optIn keeps it out of a rotation that does not ask for it.
	optIn bool
	// file is set where the operator supplies the new value.
	file *File
	// find names those that the cluster has. What it cannot read it notes in the store's picture.
	find func(context.Context, *Scope) []string
	open func(s *Scope, name string) credential
	// absent, if set, is what reports say where find names none.
	absent func(*Scope) []report.Subject
}

// File is a flag that names the file with a credential's new value.
type File struct {
	Credential string // filled in from the table
	Flag       string
	Usage      string
	// Parse returns the value to store, or says what is wrong without quoting the file.
	Parse func([]byte) ([]byte, error)
}

// credential is one thing that a rotation replaces.
type credential interface {
	describe() description
	// prove tries the outgoing value on each verifier, with the incoming as the control.
	prove(context.Context, *Witness) ([]report.Check, error)
}

// description is the facts of a credential that the plan and the reports need.
type description struct {
	name  string
	reach phases.Reach
	// note stands beside it in a report.
	note string
	// revives is what a rollback makes valid again once distrust has begun, or "".
	revives string
	// settings are those of a launch template that it owns, and that may therefore change.
	settings []string
	// changesTemplates is true where kOps makes new launch template versions for it.
	changesTemplates bool
}

// What a credential may do besides, in the order of a rotation.
type (
	// checker says what stands in the way, before the first write.
	checker interface {
		check(context.Context) []finding.Finding
	}
	// announcer says what the selected phases will break.
	announcer interface {
		outages() []string
	}
	// archiver keeps its old and new values in the archive, which is written before either is used.
	archiver interface {
		entries() []string
		archive(context.Context, *archive) error
		// needsArchive is true once a second archive would not serve as well as the first.
		needsArchive() bool
	}
	// writer makes the state store right for a point of trust. It is called often, and usually finds nothing to do.
	writer interface {
		write(context.Context, phases.Trust) error
	}
	// rereader learns what write would have, for a command that may not write.
	rereader interface {
		reread(context.Context) error
	}
	// templated says how what a group would boot next differs from what it should, or "". An update mends that.
	templated interface {
		mismatch(Boot, phases.Trust) string
	}
	// publisher does the same for anything else that an update writes.
	publisher interface {
		unpublished(context.Context, phases.Trust) (string, error)
	}
	// deliverer makes Kubernetes objects right for a point of trust, and says what has yet to arrive, or "".
	deliverer interface {
		deliver(context.Context, phases.Trust) (wait.State, error)
	}
	// bootJudge says why a machine that booted like this will not do, or "".
	bootJudge interface {
		stale(Boot, phases.Trust) string
	}
	// liveReader is read by a booting machine whatever its template says, so that only its launch time tells.
	liveReader interface {
		cutoff(kops.Role) Cutoff
	}
	// podJudge returns the test of why a pod will not do, or nil if every pod will.
	podJudge interface {
		stalePods(context.Context, phases.Trust) (func(kube.Pod) string, error)
	}
	// gatekeeper lists live evidence against the cluster being at a point of trust.
	gatekeeper interface {
		evidence(context.Context, *Witness, phases.Trust) ([]finding.Finding, error)
	}
	// copyable adds its outgoing values to the search for copies.
	copyable interface {
		addTo(context.Context, *copies.Search) error
	}
)

// Boot is what a machine booted with, or what a group's next would.
type Boot struct {
	Role kops.Role
	observe.Launch
	// RunningNode is false for a master, a warm instance and whatever has yet to be launched.
	RunningNode bool
	// Profile is what its nodeup config holds. It is nil if that config is gone.
	Profile checkpoint.Profile
	// Config is known only for a group's next machine.
	Config *kops.NodeupConfig
}

// Cutoff is the time before which a machine that was launched is stale. The zero value makes none stale.
type Cutoff struct {
	At     time.Time // by the state store's clock
	SeenAt time.Time // when this run learned of it, by its own clock; zero if it always knew
	Reason string
}

// Excludes reports whether a launch time is too early. AWS gives it in whole seconds.
func (c Cutoff) Excludes(launchedAt time.Time) bool {
	return !c.At.IsZero() && launchedAt.Before(c.At.Add(time.Second))
}

// EndsBy is the time on this run's clock by which no launch is too early any more, given both clocks at one moment.
// The store's tells whole seconds, so it may be later than it says.
func (c Cutoff) EndsBy(store, own time.Time) time.Time {
	left := min(c.At.Add(time.Second).Sub(store), time.Second)
	if !c.SeenAt.IsZero() {
		left = min(left, c.SeenAt.Add(time.Second).Sub(own))
	}
	return own.Add(left)
}

// only is for a kind's find.
func only(name string, present bool) []string {
	if present {
		return []string{name}
	}
	return nil
}
