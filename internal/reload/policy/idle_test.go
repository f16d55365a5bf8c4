package policy

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/custom"
	"rotator/internal/reload/workload"
)

func withJobTemplate(annotations pairs) *batchv1.CronJob {
	cronJob := &batchv1.CronJob{}
	cronJob.Spec.JobTemplate.Annotations = annotations
	return cronJob
}

func TestAPausePeriodOnTheTemplateDelaysNothing(t *testing.T) {
	if p := Parse(pairs{r + "/auto": "true"}, pairs{"deployment." + r + "/pause-period": "5m"}, Defaults{}); p.Debounce != 0 {
		t.Errorf("the debounce is %s", p.Debounce)
	}
}

func TestAnAnnotationWithNoEffectIsNamed(t *testing.T) {
	borrowing := &custom.Rollout{}
	borrowing.Spec.WorkloadRef.Kind, borrowing.Spec.WorkloadRef.Name = "Deployment", "api"
	auto := pairs{r + "/auto": "true"}
	for _, test := range []struct {
		object          client.Object
		own, onTemplate pairs
		defaults        Defaults
		want            string // empty for no problem
	}{
		{own: auto, onTemplate: pairs{r + "/auto": "true", r + "/last-reloaded-from": "{}", w + "/config-hash": "1"}},
		{own: pairs{r + "/auto": "false", wave: "false", "not" + r + "/auto": "true"}},
		{own: pairs{r + "/atuo": "true"}, want: "spelling"},
		{own: pairs{"secrets." + r + "/reload": "db"}, want: "spelling"},
		{own: pairs{r + "/search": "True"}, want: `only "true"`},
		{own: pairs{r + "/match": "true"}, want: "belongs on a Secret"},
		{own: pairs{"secrets.exclude." + r + "/reload": "db"}, want: "follows any object"},
		{own: auto, onTemplate: pairs{"secrets.exclude." + r + "/reload": "db"}, want: "own metadata"},
		{own: auto, onTemplate: pairs{"deployment." + r + "/pause-period": "5m"}, want: "own metadata"},
		{object: withJobTemplate(auto), want: "on the job template"},
		{object: withJobTemplate(auto), own: auto},
		{object: withJobTemplate(auto), onTemplate: auto},
		{object: withJobTemplate(pairs{"example.com/auto": "true"})},
		{object: withJobTemplate(pairs{"example.com/auto": "true"}), defaults: renamedAuto, want: "example.com/auto: it is on the job template"},
		{object: withJobTemplate(pairs{wave: "true"}), want: "on the job template"},
		{own: pairs{r + "/auto": "true", "secret." + r + "/auto": "false"}, want: "all the same"},
		{own: pairs{"deployment." + r + "/paused-at": "then"}, want: "rollout resume"},
		{own: pairs{r + "/auto": "true", r + "/rollout-strategy": "restart"}, want: "for Argo Rollouts"},
		{own: pairs{"secretproviderclass." + r + "/auto": "true"}, want: "--enable-csi-integration"},
		{own: pairs{"secret." + r + "/reload": "db"}, defaults: Defaults{IgnoredKind: consumers.Secret}, want: "--resources-to-ignore=secrets"},
		{own: auto, defaults: renamedAuto, want: "reads example.com/auto"},
		{own: pairs{"example.com/auto": "yes"}, defaults: renamedAuto, want: "example.com/auto: \"yes\""},
		{own: pairs{wave: "true"}, want: "without --wave"},
		{onTemplate: pairs{wave: "true"}, defaults: Defaults{Wave: true}, want: "own metadata"},
		{own: pairs{w + "/extra-secrets": "db"}, defaults: Defaults{Wave: true}, want: "it needs"},
		{own: pairs{wave: "true", w + "/extra-secrets": "a/b/c"}, defaults: Defaults{Wave: true}, want: "NAMESPACE/NAME"},
		{own: pairs{wave: "true", w + "/extra-secrets": "certs/ca"}, defaults: Defaults{Wave: true}, want: "--cross-namespace-sources"},
		{own: pairs{wave: "true", w + "/extra-secrets": "certs/ca,shop/db"}, defaults: Defaults{Wave: true, CrossNamespace: []string{"certs"}}},
		{object: borrowing, own: auto, want: "Deployment api"},
		{object: &batchv1.Job{}, own: pairs{OnChange: "evict"}, want: "restart or none"},
		{object: &custom.Rollout{}, own: pairs{Snapshot: "*"}, want: "cannot be pinned"},
	} {
		if test.object == nil {
			test.object = &appsv1.Deployment{}
		}
		test.object.SetNamespace("shop")
		test.object.SetAnnotations(test.own)
		subject := workload.Of(test.object)
		subject.Template.Annotations = test.onTemplate
		problems := Of(subject, test.defaults).Problems
		if len(problems) != min(len(test.want), 1) || !strings.Contains(fmt.Sprint(problems), test.want) {
			t.Errorf("%v and %v give %v, want %q", test.own, test.onTemplate, problems, test.want)
		}
	}
}

func TestANameThatLeadsNowhereIsNamed(t *testing.T) {
	uses := []consumers.Use{{Kind: consumers.Secret, Name: "db", Key: "optional", Via: consumers.Env}}
	for _, test := range []struct{ annotation, value, want string }{
		{Watch, "secret/db, secret/db/optional", ""},
		{Watch, "secret/db/pasword", `secret/db has no key "pasword"`},
		{Watch, "secret/bd/password", "secret/bd is not found"},
		{Ignore, "secret/db/pasword", "has no key"},
		{Snapshot, "secret/bd", "does not use secret/bd"},
		{"secret." + r + "/reload", "db,d.", ""},
		{"secret." + r + "/reload", "bd", "is not found"},
		{"secret." + r + "/reload", "b.*", "no secret matches"},
		{"secrets.exclude." + r + "/reload", "bd", "is not found"},
		{w + "/extra-secrets", "bd", "is not found"},
	} {
		problems := Parse(pairs{wave: "true", test.annotation: test.value}, nil, Defaults{Wave: true}).Unmatched(uses, secrets{"db": nil})
		if len(problems) != min(len(test.want), 1) || !strings.Contains(fmt.Sprint(problems), test.want) {
			t.Errorf("%s: %s gives %v, want %q", test.annotation, test.value, problems, test.want)
		}
	}
}
