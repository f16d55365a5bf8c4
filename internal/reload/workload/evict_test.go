package workload

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"rotator/internal/fault"
)

func TestAnEvictionIsJudgedAsInARotation(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "set"}}
	set.Spec.Selector = &metav1.LabelSelector{}
	for name, test := range map[string]struct {
		code     int
		answer   string
		replaced bool
		want     string // in the error or its hint
	}{
		"granted":                {201, `"status":"Success"`, true, ""},
		"the name has a new pod": {409, `"status":"Failure","reason":"Conflict","message":"Precondition failed: UID in precondition"`, true, ""},
		"a budget":               {429, `"status":"Failure","reason":"TooManyRequests","details":{"causes":[{"reason":"DisruptionBudget"}]}`, false, "PodDisruptionBudget"},
		"a webhook that waits":   {429, `"status":"Failure","reason":"TooManyRequests","message":"migrating"`, false, "migrating"},
		"a webhook's 404":        {404, `"status":"Failure","reason":"NotFound","message":"the webhook denied it"`, false, "the webhook denied it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: "db-0", UID: "old", OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(true)}},
			}}
			api := fake.NewClientBuilder().WithObjects(pod).Build()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				var eviction policyv1.Eviction
				if err := json.NewDecoder(r.Body).Decode(&eviction); err != nil || *eviction.DeleteOptions.Preconditions.UID != "old" {
					t.Errorf("the eviction is %+v: %v", eviction, err)
				}
				if test.replaced {
					if err := api.Delete(r.Context(), pod); err != nil {
						t.Error(err)
					}
				}
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Retry-After", "10")
				w.WriteHeader(test.code)
				fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","code":%d,%s}`, test.code, test.answer)
			}))
			defer server.Close()

			evictor, err := NewEvictor(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}, api)
			if err != nil {
				t.Fatal(err)
			}
			patience := 200 * time.Millisecond
			if test.replaced {
				patience = time.Minute
			}
			err = evictor.Replace(t.Context(), Of(set), time.Now(), patience)
			if said := fmt.Sprint(err, fault.HintOf(err)); (err == nil) != test.replaced || !strings.Contains(said, test.want) || requests.Load() == 0 {
				t.Errorf("after %d requests: %s", requests.Load(), said)
			}
		})
	}
}
