package snapshot

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
)

func TestWhichCopyIsPinned(t *testing.T) {
	oldest, old, fresh, ofOtherKey := copyOf("a=0", "a").Name, copyOf("a=1", "a").Name, copyOf("a=2", "a").Name, copyOf("b=1", "b").Name
	names := func(name string) func(*Request) { return func(r *Request) { r.Template = Split(reading(name, "a")) } }
	loses := func(name string) func(*Request) { return func(r *Request) { delete(r.Objects.(objects), name) } }
	var (
		first   = func(r *Request) { r.Previous = nil }
		renewed = func(r *Request) { r.Renew = []consumers.Ref{db} }
		edited  = func(r *Request) { r.NewRollout = true }
		owes    = func(r *Request) { r.Owed = []consumers.Ref{db} }
		manual  = func(r *Request) { r.Policy.Action = policy.None }
		unasked = func(r *Request) { r.Policy.Snapshot = policy.Pinning{} }
	)
	type edits = []func(*Request)
	// Each begins with a template that is pinned to the old copy, of a source that has changed since.
	for name, test := range map[string]struct {
		edits edits
		want  string
	}{
		"a change waits for its delivery":        {nil, old},
		"the delivery":                           {edits{renewed}, fresh},
		"first sight":                            {edits{names("db"), first}, fresh},
		"the manifest is applied again":          {edits{names("db")}, old},
		"a release that is owed nothing":         {edits{names("db"), edited}, old},
		"a release that is owed the change":      {edits{names("db"), edited, owes}, fresh},
		"a release, with on-change: none":        {edits{names("db"), edited, manual}, fresh},
		"kubectl rollout undo":                   {edits{names(oldest), edited, owes}, oldest},
		"the copy was deleted":                   {edits{loses(old)}, fresh},
		"the copy holds other keys":              {edits{names(ofOtherKey), first}, fresh},
		"the source is away":                     {edits{loses("db")}, old},
		"the source's deletion is delivered":     {edits{loses("db"), renewed}, ""},
		"the source has lost a key that is read": {edits{renewed, func(r *Request) { r.Objects.(objects)["db"] = digest.Of(secret("db", "b=1")) }}, old},
		"the annotation is gone":                 {edits{unasked}, ""},
		"the annotation has a typing error":      {edits{unasked, func(r *Request) { r.Policy.Snapshot.Existing = true }}, old},
		"the install reads no Secrets":           {edits{renewed, func(r *Request) { r.Policy.Install.IgnoredKind = consumers.Secret }}, old},
		"Kubernetes fills the source":            {edits{names("db"), first, func(r *Request) { r.Objects.Get(db).Issued = true }}, ""},
	} {
		request := Request{
			Template: Split(reading(old, "a")), Previous: Pins{db.String(): old}, Key: testKey,
			Policy:  policy.Policy{Action: policy.Restart, Snapshot: policy.Pinning{All: true}},
			Objects: objects{"db": digest.Of(secret("db", "a=2 b=1")), oldest: {}, old: {}, ofOtherKey: {}},
		}
		for _, edit := range test.edits {
			edit(&request)
		}
		if pins, copies := Pin(request); pins[db.String()] != test.want || (len(copies) > 0) != (test.want == fresh) {
			t.Errorf("%s: %v, and %v to make; want %q", name, pins, copies, test.want)
		}
	}
}

func TestPinsAndStampsAreNoPartOfTheManifest(t *testing.T) {
	pinned := reading(copyOf("a=1", "a").Name, "a")
	pinned.Annotations = map[string]string{record.Stamp: "today"}
	split := Split(pinned)
	if split.Manifest() != Split(reading("db", "a")).Manifest() || split.Manifest() == Split(reading("db", "b")).Manifest() {
		t.Error("the manifest's hash does not follow what its author wrote")
	}
	if diff := cmp.Diff(pinned, split.With(split.Pins)); diff != "" {
		t.Error(diff)
	}
}
