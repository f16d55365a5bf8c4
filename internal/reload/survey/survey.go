// Package survey finds the consumers of a Secret or a ConfigMap, and restarts
// the stale ones, with no controller.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
	"rotator/internal/report"
)

// anyPeer counts an object that Wave's annotations name as used, whoever acts on them.
var anyPeer = policy.Defaults{Wave: true}

// Survey is about one object, or one key of it.
type Survey struct {
	API       client.Client
	Evictor   workload.Evictor
	Namespace string
	Subject   consumers.Ref
	Selector  labels.Selector // of workloads, CronJobs and pods

	Consumers []report.Consumer
	Notes     []string

	workloads []workload.ID // the first of Consumers are these, in this order
	exists    bool
	writtenAt time.Time
}

// Find fills Consumers. It writes nothing.
func (s *Survey) Find(ctx context.Context) error {
	inScope := []client.ListOption{client.InNamespace(s.Namespace), client.MatchingLabelsSelector{Selector: s.Selector}}
	workloads, err := workload.List(ctx, s.API, inScope...)
	if err != nil {
		return err
	}
	var pods corev1.PodList
	if err := s.API.List(ctx, &pods, client.InNamespace(s.Namespace)); err != nil {
		return fmt.Errorf("cannot list pods: %w", err)
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return workload.Finished(&pod) || pod.DeletionTimestamp != nil })
	s.readSubject(ctx)

	objects := digest.NewLive(ctx, s.API, s.Namespace)
	var key digest.Key
	if keySecret := objects.Get(digest.KeySecret); keySecret != nil {
		key = digest.KeyOf(keySecret)
	}
	for _, w := range workloads {
		if !s.mayConcern(w) {
			continue
		}
		plan := s.assess(w, objects, key)
		uses := s.usesIn(&w.Template.Spec, plan.Inputs)
		if len(uses) == 0 {
			continue
		}
		owned := slices.DeleteFunc(slices.Clone(pods.Items), func(pod corev1.Pod) bool { return !w.Owns(&pod) })
		pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return w.Owns(&pod) })
		consumer := report.Consumer{Kind: string(w.Kind), Name: w.Name, Uses: uses}
		consumer.State, consumer.Detail = s.judge(plan, owned)
		s.Consumers, s.workloads = append(s.Consumers, consumer), append(s.workloads, w.ID)
	}
	if err := objects.Err(); err != nil {
		s.doubtAll(err)
	}
	s.addPods(pods.Items, objects.Get(s.Subject.Object()))
	s.addCronJobs(ctx, inScope)
	return nil
}

// readSubject notes the last time at which any writer changed the object.
func (s *Survey) readSubject(ctx context.Context) {
	object := digest.Empty(s.Subject.Kind)
	err := s.API.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: s.Subject.Name}, object)
	s.exists = err == nil && digest.Of(object).Has(s.Subject.Key)
	if !s.exists && client.IgnoreNotFound(err) == nil {
		s.Notes = append(s.Notes, fmt.Sprintf("%s does not exist in the namespace %s", s.Subject, s.Namespace))
	}
	s.writtenAt = digest.Of(object).WrittenAt
}

// mayConcern spares the reads that assessing an unrelated workload would take.
func (s *Survey) mayConcern(w workload.Workload) bool {
	named := policy.Of(w, anyPeer).Named()
	return len(s.usesIn(&w.Template.Spec, nil)) > 0 ||
		slices.Contains(named, s.Subject.Object()) || slices.Contains(named, consumers.Ref{Kind: s.Subject.Kind})
}

// usesPublicKey reports whether to share the record of a controller that reads no Secrets.
// A restart for a Secret cannot: under that key, its digest would let anyone test guesses.
func (s *Survey) usesPublicKey(w workload.Workload) bool {
	return s.Subject.Kind != consumers.Secret && record.Decode(w.Record()).Key == digest.PublicKey(s.Namespace).ID()
}

func (s *Survey) assess(w workload.Workload, objects *digest.Live, key digest.Key) *reload.Plan {
	objects.Get(s.Subject.Object()) // so that patterns can match it
	plan := assessAs(anyPeer, w, objects, key)
	if !s.usesPublicKey(w) {
		return plan
	}
	withoutSecrets := anyPeer
	withoutSecrets.IgnoredKind = consumers.Secret
	shared := assessAs(withoutSecrets, w, objects, digest.PublicKey(s.Namespace))
	shared.Missing = plan.Missing // new pods need their Secrets all the same
	return shared
}

func assessAs(install policy.Defaults, w workload.Workload, objects *digest.Live, key digest.Key) *reload.Plan {
	wishes := policy.Of(w, install)
	// Only a controller pins more, since only a controller collects the copies.
	wishes.Snapshot = policy.Pinning{Existing: true}
	wishes.Scheduler = ""
	if wishes.Action == policy.Notify {
		wishes.Action = policy.Restart
	}
	return reload.Assess(reload.Facts{Workload: w, Policy: wishes, Objects: objects, Key: key, Now: time.Now()})
}

func (s *Survey) usesIn(spec *corev1.PodSpec, inputs []reload.Input) []report.Use {
	var uses []report.Use
	for _, use := range consumers.Uses(spec) {
		source, pinned := sourceOf(use)
		if source.Overlaps(s.Subject) || use.Ref().Overlaps(s.Subject) {
			uses = append(uses, report.Use{Via: string(use.Via), Key: use.Key, Container: use.Container, InPlace: use.InPlace() && !pinned})
		}
	}
	if watched := s.concerned(inputs); len(uses) == 0 && len(watched) > 0 {
		uses = append(uses, report.Use{Via: "annotation", Key: watched[0].Key})
	}
	return uses
}

// sourceOf returns what the use would read if it were not pinned to a copy.
func sourceOf(use consumers.Use) (source consumers.Ref, pinned bool) {
	source, pinned = snapshot.SourceOf(use.Ref().Object())
	source.Key = use.Key
	return source, pinned
}

// concerned keeps the inputs that cover some of the subject.
func (s *Survey) concerned(inputs []reload.Input) []reload.Input {
	return slices.DeleteFunc(slices.Clone(inputs), func(input reload.Input) bool {
		return !input.Overlaps(s.Subject) || slices.Contains(input.Except, s.Subject.Key)
	})
}

// doubtAll is for an account that may see workloads but not what they read.
func (s *Survey) doubtAll(err error) {
	s.Notes = append(s.Notes, err.Error())
	for i := range s.Consumers {
		if s.Consumers[i].State != report.Unaffected {
			s.Consumers[i].State, s.Consumers[i].Detail = report.Unknown, ""
		}
	}
}

// addPods lists the pods that belong to none of the workloads.
func (s *Survey) addPods(pods []corev1.Pod, subject *digest.Object) {
	for _, pod := range pods {
		uses := s.usesIn(&pod.Spec, nil)
		if len(uses) == 0 || !s.Selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		consumer := report.Consumer{Kind: "Pod", Name: pod.Name, Uses: uses}
		consumer.State, consumer.Detail = s.judgePod(pod, subject)
		if owner := metav1.GetControllerOfNoCopy(&pod); owner != nil {
			consumer.Group = owner.Kind + " " + owner.Name
		}
		s.Consumers = append(s.Consumers, consumer)
	}
}

func (s *Survey) addCronJobs(ctx context.Context, inScope []client.ListOption) {
	cronJobs, err := workload.ListKinds(ctx, s.API, []kinds.Kind{kinds.CronJob}, inScope...)
	if err != nil {
		s.Notes = append(s.Notes, "CronJobs are left out: "+cmp.Or(errors.Unwrap(err), err).Error())
	}
	for _, w := range cronJobs {
		if uses := s.usesIn(&w.Template.Spec, nil); len(uses) > 0 {
			s.Consumers = append(s.Consumers, report.Consumer{
				Kind: string(w.Kind), Name: w.Name, Uses: uses, State: report.Unaffected, Detail: "each run reads it anew",
			})
		}
	}
}
