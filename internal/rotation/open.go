package rotation

import (
	"cmp"
	"context"

	"rotator/internal/checkpoint"
	"rotator/internal/converge"
	"rotator/internal/credential"
	"rotator/internal/fault"
	"rotator/internal/health"
	"rotator/internal/hook"
	"rotator/internal/intent"
	"rotator/internal/journal"
	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/internal/pause"
	"rotator/internal/preflight"
	"rotator/internal/preview"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/step"
	"rotator/internal/survey"
	"rotator/internal/timetable"
	"rotator/internal/words"
)

// opened is a cluster as the store describes it, before any course is chosen.
type opened struct {
	edges       Edges // fenced, so nothing is written without the lease
	journal     *journal.Journal
	credentials *credential.Set
}

func open(ctx context.Context, edges Edges) (*opened, error) { return openAt(ctx, edges, nil) }

// openAt takes an earlier rotation, if one is given, in place of the latest.
func openAt(ctx context.Context, edges Edges, earlier *checkpoint.State) (*opened, error) {
	if provider := edges.Cluster.Spec.CloudProvider; provider != "aws" {
		return nil, fault.Refused.Errorf("%s runs on %q, and rotator works only on AWS", edges.Cluster.Name, provider).
			WithHint("follow kOps' own procedure for rotating secrets")
	}
	record, err := journal.Open(ctx, edges.Store, edges.Cluster)
	if earlier != nil {
		record, err = journal.Of(earlier), nil
	}
	if err != nil {
		return nil, err
	}
	machines := observe.NewMachines(edges.Cloud)
	edges = edges.fenced(record.Check)
	stored, err := observe.ReadStore(ctx, edges.Cluster)
	if err != nil {
		return nil, err
	}
	credentials, err := credential.Find(ctx, &credential.Scope{
		Picture: observe.Picture{Store: stored, Machines: machines, API: observe.NewAPI(edges.Kube, machines)},
		Journal: record, Kube: edges.Kube, Prober: &probe.Prober{Transport: edges.Probe, Relay: edges.Kube.Relay}, STS: edges.STS, NewKey: edges.NewKey, Progress: edges.Progress,
	})
	return &opened{edges, record, credentials}, err
}

// Run is one command's work on a cluster's latest rotation.
type Run struct {
	*intent.Course
	*opened
	tools     *step.Tools
	preflight *preflight.Preflight

	// unfenced and asked are for opening the cluster again.
	unfenced Edges
	asked    Options
	// machinesAtStart is for the estimate.
	machinesAtStart roll.Roster
}

// Prepare reads the checkpoint and works out what the options ask for. It writes nothing.
func Prepare(ctx context.Context, edges Edges, options Options) (*Run, error) {
	o, err := open(ctx, edges)
	if err != nil {
		return nil, err
	}
	now, err := edges.Cluster.Now(ctx)
	if err != nil {
		return nil, err
	}
	var lifetimes []report.Lifetime
	if latest := o.journal.State(); options.WhenDue != nil && (latest == nil || latest.Finished()) {
		if lifetimes, err = edges.Lifetimes(ctx); err != nil {
			return nil, err
		}
	}
	course, err := intent.Resolve(options, intent.Cluster{
		Name: edges.Cluster.Name, SpecHash: edges.Cluster.SpecHash, Offers: o.credentials.Offers, Keysets: o.credentials.Store.Keysets,
		Now: now, HasHook: edges.Hook != nil, Lifetimes: lifetimes,
		Groups: words.Map(edges.Cluster.Groups, func(group kops.InstanceGroup) string { return group.Name }),
	}, o.journal.State())
	if err != nil {
		return nil, err
	}
	r := o.follow(course)
	r.unfenced, r.asked = edges, options
	return r, nil
}

// look opens a cluster for a command that does not rotate. Its state is nil if none was ever begun.
func look(ctx context.Context, edges Edges) (*Run, error) {
	o, err := open(ctx, edges)
	if err != nil {
		return nil, err
	}
	if err := o.credentials.RequireIdentity(); err != nil {
		return nil, err
	}
	r := o.follow(intent.Look(o.credentials.Offers, o.journal.State()))
	r.credentials.UseIdentity()
	return r, nil
}

// follow puts together all that a course needs. From here on its state is the journal's.
func (o *opened) follow(course *intent.Course) *Run {
	edges, credentials, picture := o.edges, o.credentials, o.credentials.Picture
	o.journal.Propose(course.State())
	course.State, credentials.Course = o.journal.State, course
	r := &Run{Course: course, opened: o}

	listing := cmp.Or(edges.Listing, &observe.Listing{Cloud: edges.Cloud})
	listing.Forget() // another run may have acted since
	surveyor := &survey.Surveyor{Picture: picture, Course: course, Credentials: credentials, Cloud: edges.Cloud, Journal: o.journal, Listing: listing}
	monitor := &health.Monitor{Picture: picture, Course: course, Journal: o.journal, Survey: surveyor, Progress: edges.Progress}
	if state := course.State(); state != nil {
		monitor.Use(state.Baseline)
	}
	r.tools = &step.Tools{
		Picture: picture, Course: course, Credentials: credentials, Survey: surveyor, Health: monitor, Journal: o.journal,
		Converge: &converge.Converger{
			Picture: picture, Course: course, Credentials: credentials, Survey: surveyor, Journal: o.journal,
			Cloud: edges.Cloud, Kops: edges.Kops, Apply: edges.Apply, Progress: edges.Progress,
		},
		Hook:  hook.Announcer{Hook: edges.Hook, State: o.journal.State, Record: r.record, Progress: edges.Progress},
		Cloud: surveyor.Following(edges.Cloud), Kube: edges.Kube, Progress: edges.Progress, OldCallers: r.oldCallers,
	}
	r.tools.Timings.Boot = preview.BootTime(course)
	r.tools.When = &timetable.Keeper{
		Course: course, Pause: &pause.Watcher{Store: edges.Store, URL: edges.Cluster.URL(pause.File)}, Progress: edges.Progress, Unsafe: r.tools.UnsafeStretch,
	}
	r.preflight = &preflight.Preflight{
		Picture: picture, Course: course, Credentials: credentials, Survey: surveyor, Health: monitor, Journal: o.journal,
		Kube: edges.Kube, Kops: edges.Kops, Balancers: edges.Cloud, Objects: edges.Store, Access: edges.Access,
		MasterProblems: r.tools.MasterProblems, HasApplyCommand: edges.Apply != nil,
	}
	return r
}

func (r *Run) header(kind string) report.Header {
	return report.Header{Version: report.Version, Kind: kind, Cluster: r.edges.Cluster.Name}
}
