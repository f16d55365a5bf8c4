package workload

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kinds"
	"rotator/internal/reload/record"
)

// StandsInFor marks a suspended copy of a Job, and names that Job. A Job can only run again
// by being deleted and created, and the copy keeps its manifest safe in between.
const StandsInFor = "rotator/stands-in-for"

var inBackground = client.PropagationPolicy(metav1.DeletePropagationBackground)

// RunName names the Job that one delivery makes, so that a retry makes no second one.
func (w Workload) RunName(serial int) string {
	suffix := fmt.Sprintf("-%.4x", sha256.Sum256(fmt.Append(nil, w.Object.GetUID(), serial)))
	room := content.LabelValueMaxLength - len(suffix) // a Job's name becomes a label
	return strings.TrimRight(w.Name[:min(len(w.Name), room)], ".-") + suffix
}

// MadeByCronJob reports whether it is one run of a CronJob, which answers for it.
func (w Workload) MadeByCronJob() bool {
	owner := metav1.GetControllerOfNoCopy(w.Object)
	return w.Kind == kinds.Job && owner != nil && owner.Kind == string(kinds.CronJob)
}

// Run starts the run that the record's delivery names. A Job's delivery is
// never done here: it ends with the Job, whose stand-in then takes over.
func (w Workload) Run(ctx context.Context, api client.Writer, r record.Record) (done bool, err error) {
	if cronJob, is := w.Object.(*batchv1.CronJob); is {
		if cronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(cronJob.Status.Active) > 0 {
			return false, nil
		}
		err := createJob(ctx, api, runOf(cronJob, r.Delivery.Run))
		return err == nil, err
	}
	job := w.Object.(*batchv1.Job)
	if ptr.Deref(job.Spec.Suspend, false) {
		return true, nil // it has no pods, and those to come will read the new value
	}
	standIn := copyOf(job, r.Delivery.Run)
	standIn.Spec.Suspend = new(true)
	r.Delivery = nil
	metav1.SetMetaDataAnnotation(&standIn.ObjectMeta, record.Annotation, r.Encode())
	metav1.SetMetaDataAnnotation(&standIn.ObjectMeta, StandsInFor, job.Name)
	if err := createJob(ctx, api, standIn); err != nil {
		return false, err
	}
	return false, w.Delete(ctx, api)
}

// Original returns the Job that this one stands in for, if it is a stand-in.
func (w Workload) Original() (id ID, isStandIn bool) {
	name := w.Object.GetAnnotations()[StandsInFor]
	return ID{Kind: kinds.Job, Namespace: w.Namespace, Name: name}, w.Kind == kinds.Job && name != ""
}

// RestoreOriginal creates the Job that this one stands in for.
func (w Workload) RestoreOriginal(ctx context.Context, api client.Writer) error {
	original, _ := w.Original()
	job := copyOf(w.Object.(*batchv1.Job), original.Name)
	job.Spec.Suspend = new(false)
	delete(job.Annotations, StandsInFor)
	return createJob(ctx, api, job)
}

// Delete removes the workload, and no other of the same name.
func (w Workload) Delete(ctx context.Context, api client.Writer) error {
	err := api.Delete(ctx, w.Object, inBackground, client.Preconditions{UID: new(w.Object.GetUID())})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot delete %s: %w", w.ID, err)
	}
	return nil
}

func createJob(ctx context.Context, api client.Writer, job *batchv1.Job) error {
	if err := client.IgnoreAlreadyExists(api.Create(ctx, job, fieldOwner)); err != nil {
		return fmt.Errorf("cannot create the Job %s: %w", job.Name, err)
	}
	return nil
}

// runOf gives what `kubectl create job --from` would.
func runOf(cronJob *batchv1.CronJob, name string) *batchv1.Job {
	template := cronJob.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: cronJob.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: batchv1.SchemeGroupVersion.String(), Kind: string(kinds.CronJob), Name: cronJob.Name, UID: cronJob.UID, Controller: new(true),
		}},
	}}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, "cronjob.kubernetes.io/instantiate", "manual")
	return job
}

// copyOf leaves out the selector and the labels that the API server made for the original.
func copyOf(job *batchv1.Job, name string) *batchv1.Job {
	job = job.DeepCopy()
	if !ptr.Deref(job.Spec.ManualSelector, false) {
		job.Spec.Selector = nil
		generated := func(label, _ string) bool {
			label = strings.TrimPrefix(label, "batch.kubernetes.io/")
			return label == "controller-uid" || label == "job-name"
		}
		maps.DeleteFunc(job.Labels, generated)
		maps.DeleteFunc(job.Spec.Template.Labels, generated)
	}
	return &batchv1.Job{Spec: job.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: job.Namespace, Name: name, Labels: job.Labels, Annotations: job.Annotations, OwnerReferences: job.OwnerReferences,
	}}
}
