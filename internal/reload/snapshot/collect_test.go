package snapshot

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"rotator/internal/consumers"
)

func TestWhichCopiesAreDoomed(t *testing.T) {
	name := copyOf("a=1", "a").Name
	for title, test := range map[string]struct {
		name           string
		named          bool
		unusedBefore   types.UID
		unused, doomed int
	}{
		"in use":                     {name, true, "", 0, 0},
		"unused for the first time":  {name, false, "", 1, 0},
		"unused twice":               {name, false, "uid", 1, 1},
		"in use again":               {name, true, "uid", 0, 0},
		"made again under that name": {name, false, "earlier", 1, 0},
		"only labelled as a copy":    {"db", false, "uid", 0, 0},
	} {
		stored := []Stored{{consumers.Ref{Kind: consumers.Secret, Name: test.name}, "uid"}}
		unused, doomed := judge(stored, map[string]bool{strings.TrimPrefix(name, "db"): test.named}, map[types.UID]bool{test.unusedBefore: true})
		if len(unused) != test.unused || len(doomed) != test.doomed {
			t.Errorf("%s: %v are unused, and %v doomed", title, unused, doomed)
		}
	}
}

func TestASweepReadsEveryPageAndDeletesNothingInDoubt(t *testing.T) {
	used, unused := copyOf("a=1", "a").Name, copyOf("a=2", "a").Name
	var refusal error
	var deleted []string
	// A pod on the second page names the one copy.
	collector := Collector{API: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			page := list.(*unstructured.UnstructuredList)
			switch asked := (&client.ListOptions{}).ApplyOptions(options); {
			case page.GetKind() != "PodList":
			case asked.Continue == "":
				page.SetContinue("more")
			default:
				page.Items = []unstructured.Unstructured{{Object: map[string]any{"spec": corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: used}}}}}}
				return refusal
			}
			return nil
		},
		Delete: func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.DeleteOption) error {
			deleted = append(deleted, object.GetName())
			return nil
		},
	}).Build()}
	copies := map[string][]Stored{"shop": {
		{consumers.Ref{Kind: consumers.Secret, Name: used}, "1"}, {consumers.Ref{Kind: consumers.Secret, Name: unused}, "2"},
	}}
	for sweep, step := range []struct {
		refusal error
		want    []string
	}{{}, {refusal: errors.New("forbidden")}, {}, {want: []string{unused}}} {
		refusal = step.refusal
		if count, err := collector.Sweep(t.Context(), copies); !errors.Is(err, refusal) || !slices.Equal(deleted, step.want) || count != len(step.want) {
			t.Fatalf("sweep %d deleted %v: %v", sweep+1, deleted, err)
		}
	}
}
