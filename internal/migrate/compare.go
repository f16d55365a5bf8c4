package migrate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/labels"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
	"rotator/internal/words"
)

// cluster is what has been read: the workloads, and the metadata of namespaces, Secrets and ConfigMaps.
type cluster struct {
	workloads  []workload.Workload
	namespaces map[string]labels.Set
	objects    map[consumers.Ref]*digest.Object // each with its namespace
	incomplete bool                             // some objects could not be listed
}

var kindNames = map[consumers.Kind]string{consumers.Secret: "Secret", consumers.ConfigMap: "ConfigMap"}

// view is digest.Objects for one namespace.
type view struct {
	*cluster
	namespace string
}

func (v view) Get(ref consumers.Ref) *digest.Object {
	ref.Namespace = cmp.Or(ref.Namespace, v.namespace)
	return v.objects[ref]
}

func (v view) Names(kind consumers.Kind) (names []string) {
	for ref := range v.objects {
		if ref.Kind == kind && ref.Namespace == v.namespace {
			names = append(names, ref.Name)
		}
	}
	return names
}

// covers reports whether a scope, which may be nil, takes in the namespace.
func (s *Scope) covers(namespace string, found *cluster) bool {
	if s == nil || slices.Contains(s.IgnoreNamespaces, namespace) {
		return false
	}
	selector, _ := labels.Parse(s.NamespaceSelector) // standardSelector has parsed it
	return (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace)) && selector.Matches(found.namespaces[namespace])
}

// compare completes the values from what workloads ask for, and notes each one that would be treated otherwise.
func (r *Result) compare(found *cluster) {
	for _, w := range found.workloads {
		if r.Values.Scope.covers(w.Namespace, found) {
			r.provideFor(w, found)
		}
	}
	for _, w := range found.workloads {
		byWave := r.wave.covers(w.Namespace, found) && asksWave(w)
		if r.Values.Scope.covers(w.Namespace, found) {
			r.compareWorkload(w, byWave, view{found, w.Namespace})
		} else if byWave {
			r.toDo(w.String(), "Widen the scope. It is Reloader's, and leaves out this workload of Wave's, which would get no more changes.")
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(found.objects), func(a, b consumers.Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		if stray := found.objects[ref].Stray; stray != "" && r.Values.Scope.covers(ref.Namespace, found) {
			r.differs(kindNames[ref.Kind]+" "+ref.Namespace+"/"+ref.Name, "%s has no effect on this object, and will get a Warning Event.", stray)
		}
	}
}

// provideFor turns on what no flag of the peer shows.
func (r *Result) provideFor(w workload.Workload, found *cluster) {
	scope := &r.Values.Scope
	if sources := foreignSources(w); len(sources) > 0 && asksWave(w) && r.wave.covers(w.Namespace, found) {
		scope.CrossNamespaceSources = distinct(append(sources, scope.CrossNamespaceSources...))
		r.toDo(w.String(), "Review scope.crossNamespaceSources. This workload needs it, and it lets the owner of any workload test guesses at the values in those namespaces.")
	}
	// Reloader had no flag for these: it looked for OpenShift.
	didConfigs := func(install Install) bool {
		return install.Peer == Reloader && versionOf(install).LessThan(firstWithoutConfigs)
	}
	if w.Kind == kinds.DeploymentConfig && slices.ContainsFunc(r.Installs, didConfigs) {
		scope.WorkloadTypes = distinct(append(scope.WorkloadTypes, w.Kind.Plural()))
	}
}

func (r *Result) compareWorkload(w workload.Workload, byWave bool, objects view) {
	p, subject, scope := policy.Of(w, r.Values.defaults()), w.String(), r.Values.Scope
	if slices.Contains(w.Object.GetFinalizers(), waveFinalizer) {
		r.toDo(subject, "Remove the finalizer %s, and the owner references that Wave gave its Secrets and ConfigMaps. rotator will not.", waveFinalizer)
	}
	if slices.Contains(workload.Optional, w.Kind) && !slices.Contains(scope.WorkloadTypes, w.Kind.Plural()) {
		switch {
		case slices.Contains(scope.IgnoreWorkloadTypes, w.Kind.Plural()):
		case p.AskedBy == "":
			r.noteProblems(subject, p, nil, objects)
		default:
			r.differs(subject, "Its annotations still have no effect, and will get a Warning Event. To honour them, add %s to scope.workloadTypes.", w.Kind.Plural())
		}
		return
	}
	uses := consumers.Uses(&w.Template.Spec)
	r.noteProblems(subject, p, uses, objects)
	if !p.Managed {
		return
	}
	r.Followed++
	switch {
	case byWave && r.Values.PostOnly.ExistingSecret != "":
		r.toDo(subject, "Choose between postOnly and Wave's workloads. Under postOnly, which Reloader's --webhook-url asks for, nothing is restarted.")
	case byWave:
		r.compareWithWave(w, p.Triggers(uses, objects, nil))
	case r.reloader == nil || p.AskedBy == peer.WaveUpdate:
		r.differs(subject, "It will be restarted, because of %s, which nothing here acts on now.", p.AskedBy)
	}
	if p.Scheduler != "" {
		r.differs(subject, "Wave keeps its pods from being scheduled. rotator will give it back the scheduler %s.", p.Scheduler)
	}
	pause := r.Values.defaults().Renamed.Of(peer.PausePeriod)
	if w.Object.GetAnnotations()[pause] != "" {
		r.differs(subject, "%s delays the restart, and the Deployment is not paused meanwhile.", pause)
	}
	if cronJob, is := w.Object.(*batchv1.CronJob); is && cronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent {
		r.differs(subject, "The run for a change waits for a scheduled one to end, as concurrencyPolicy asks. Reloader did not wait.")
	}
}

func (r *Result) noteProblems(subject string, p policy.Policy, uses []consumers.Use, objects view) {
	problems := p.Problems
	if !objects.incomplete {
		// rotator's own annotations name keys, and provider classes are not listed.
		problems = append(problems, slices.DeleteFunc(p.Unmatched(uses, objects), func(problem policy.Problem) bool {
			return !problem.Idle || strings.HasPrefix(problem.Annotation, string(consumers.ProviderClass))
		})...)
	}
	for _, problem := range problems {
		said := strings.ReplaceAll(problem.String(), "\n", "; ")
		if problem.Annotation == p.Install.Renamed.Of(peer.PausedAt) {
			r.toDo(subject, "%s.", said)
		} else {
			r.differs(subject, "A Warning Event will say: %s.", said)
		}
	}
}

func (r *Result) compareWithWave(w workload.Workload, triggers []policy.Input) {
	var ours []consumers.Ref
	for _, trigger := range triggers {
		ours = append(ours, trigger.Ref)
	}
	theirs := waveFollows(w)
	if lost := notCovered(theirs, ours); lost != "" {
		r.differs(w.String(), "Wave restarts it for any change of %s. rotator will not, unless a container gets the changed key and the object is not ignored. To keep that, list it in %s.", lost, policy.Watch)
	}
	if gained := notCovered(ours, theirs); gained != "" {
		r.differs(w.String(), "rotator will also restart it for changes of %s that Wave passes over.", gained)
	}
}

func notCovered(refs, by []consumers.Ref) string {
	rest := slices.DeleteFunc(slices.Clone(refs), func(ref consumers.Ref) bool {
		return slices.Contains(by, ref) || slices.Contains(by, ref.Object())
	})
	return strings.Join(distinct(words.Map(rest, consumers.Ref.String)), ", ")
}
