package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
)

func TestTheWebhookPinsWhatItCanAndRefusesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		unasked, outOfScope, dryRun, forbidden bool
		patches, copies, warnings              int
	}{
		"a workload that asks":  {patches: 1, copies: 1},
		"a dry run":             {dryRun: true, patches: 1},
		"one that does not ask": {unasked: true},
		"one out of scope":      {outOfScope: true},
		"no right to create":    {forbidden: true, warnings: 1},
	} {
		deployment := appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: *reading("db", "a")}}
		if !test.unasked {
			deployment.Annotations = map[string]string{policy.Snapshot: "*"}
		}
		var request admission.Request
		request.Kind.Kind, request.Namespace, request.DryRun = "Deployment", "shop", &test.dryRun
		request.Object.Raw, _ = json.Marshal(deployment)
		api := fake.NewClientBuilder().WithObjects(secret("db", "a=1"))
		if test.forbidden {
			api.WithInterceptorFuncs(interceptor.Funcs{
				Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
					return errors.New("forbidden")
				},
			})
		}
		hook := Webhook{API: api.Build(), InScope: func(context.Context, workload.Workload) bool { return !test.outOfScope }}

		response := hook.Handle(t.Context(), request)
		var copies corev1.SecretList
		if err := hook.API.List(t.Context(), &copies, client.HasLabels{digest.CopyLabel}); err != nil {
			t.Fatal(err)
		}
		if !response.Allowed || len(response.Patches) != test.patches || len(copies.Items) != test.copies || len(response.Warnings) != test.warnings {
			t.Errorf("%s: %+v, with %d copies", name, response, len(copies.Items))
		}
	}
}
