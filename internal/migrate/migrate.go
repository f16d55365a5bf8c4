// Package migrate works out the chart's values that take over from a cluster's Reloader or Wave, and what would differ.
// It only reads, and it never asks for the data of a Secret.
package migrate

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/fault"
	"rotator/internal/words"
)

// Result is the answer of `rotator migrate`.
type Result struct {
	Version  int       `json:"version"`
	Kind     string    `json:"kind"`
	Cluster  string    `json:"cluster"`
	Installs []Install `json:"installs"`
	// Followed counts the workloads that the controller would look after.
	Followed    int    `json:"followed"`
	Values      Values `json:"values"`
	ToDo        []Note `json:"toDo"`
	Differences []Note `json:"differences"`

	reloader, wave *Scope // of the installs; nil for a peer that has none
}

// Note is one thing to do, or one difference. With no subjects, it is about the whole install.
type Note struct {
	Text     string   `json:"text"`
	Subjects []string `json:"subjects,omitempty"`
}

func (r *Result) toDo(subject, format string, args ...any) {
	r.ToDo = withNote(r.ToDo, subject, fmt.Sprintf(format, args...))
}

func (r *Result) differs(subject, format string, args ...any) {
	r.Differences = withNote(r.Differences, subject, fmt.Sprintf(format, args...))
}

// withNote lets subjects with the same text share a note.
func withNote(notes []Note, subject, text string) []Note {
	i := slices.IndexFunc(notes, func(note Note) bool { return note.Text == text })
	if i < 0 {
		i, notes = len(notes), append(notes, Note{Text: text})
	}
	if subjects := notes[i].Subjects; subject != "" && (len(subjects) == 0 || subjects[len(subjects)-1] != subject) {
		notes[i].Subjects = append(subjects, subject)
	}
	return notes
}

// Query says where to look.
type Query struct {
	Namespace string    // of the peers; empty for all
	Named     []Install // their Peer, Namespace and Name; with none, they are searched for
}

// Plan reads the cluster.
func Plan(ctx context.Context, api client.Reader, cluster string, query Query) (Result, error) {
	r := Result{Version: 1, Kind: "migration", Cluster: cluster, ToDo: []Note{}, Differences: []Note{}}
	var err error
	if r.Installs, err = findInstalls(ctx, api, query); err != nil {
		return r, err
	}
	if err := r.translate(); err != nil {
		return r, err
	}
	r.findCompanions(ctx, api)
	found, err := r.readCluster(ctx, api)
	if err != nil {
		return r, err
	}
	r.compare(found)
	return r, nil
}

// translate makes one set of values for all the installs, since two controllers must not share a workload.
func (r *Result) translate() error {
	r.toDo("", "Set image.repository and image.tag to where you pushed rotator's image.")
	reloader, err := r.translateAll(Reloader, r.fromReloader)
	if err != nil {
		return err
	}
	wave, err := r.translateAll(Wave, r.fromWave)
	if err != nil {
		return err
	}
	if wave != nil {
		r.Values, r.wave = *wave, &wave.Scope
	}
	if reloader != nil {
		// A wider scope could restart what Reloader was kept from. compare names the workloads of Wave that this leaves out.
		r.Values, r.reloader = *reloader, &reloader.Scope
		r.Values.Wave = wave != nil
	}
	r.place(r.Installs[0])
	return nil
}

// translateAll joins the installs of one peer, which may differ only in their namespaces. It returns nil for none.
func (r *Result) translateAll(peer Peer, translate func(Install) (Values, error)) (joined *Values, err error) {
	installs := r.installsOf(peer)
	var namespaces []string
	everywhere := false
	for _, install := range installs {
		values, err := translate(install)
		if err != nil {
			return nil, fault.Refused.Errorf("cannot tell how %s runs: %w", install, err).
				WithHint("write the values by hand, from the tables in docs/reloader.md")
		}
		namespaces, everywhere = append(namespaces, values.Scope.Namespaces...), everywhere || len(values.Scope.Namespaces) == 0
		values.Scope.Namespaces = nil
		if joined != nil && !reflect.DeepEqual(*joined, values) {
			return nil, fault.Refused.Errorf("%s have different settings, so one release cannot replace them all", strings.Join(words.Map(installs, Install.String), ", ")).
				WithHint("ask for each in turn, as in --%s %s/%s, and give each release namespaces of its own", strings.ToLower(string(peer)), install.Namespace, install.Name)
		}
		joined = &values
		if install.deployment.Spec.Replicas != nil && *install.deployment.Spec.Replicas == 0 {
			r.differs(install.String(), "It is scaled to 0, so it delivers nothing now.")
		}
	}
	if joined != nil && !everywhere {
		joined.Scope.Namespaces = distinct(namespaces)
	}
	return joined, nil
}

func (r *Result) installsOf(peer Peer) []Install {
	return slices.DeleteFunc(slices.Clone(r.Installs), func(install Install) bool { return install.Peer != peer })
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
