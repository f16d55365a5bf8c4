package report

import (
	"fmt"
	"slices"
	"strings"

	"rotator/internal/text"
	"rotator/internal/words"
)

// Consumers is the result of `rotator consumers`.
type Consumers struct {
	Header
	Subject   string     `json:"subject"` // an object, a key or a cluster credential
	Namespace string     `json:"namespace,omitempty"`
	Consumers []Consumer `json:"consumers"`
	Notes     []string   `json:"notes"`
}

// NewConsumers returns a result with no consumer yet.
func NewConsumers(cluster, subject string) Consumers {
	return Consumers{Header: Header{Version: Version, Kind: "consumers", Cluster: cluster}, Subject: subject}
}

// Consumer is a workload, a pod or a machine.
type Consumer struct {
	Kind    string    `json:"kind"`
	Name    string    `json:"name"`
	Group   string    `json:"group,omitempty"` // its instance group or workload
	Uses    []Use     `json:"uses"`
	State   Freshness `json:"state"`
	Detail  string    `json:"detail,omitempty"`
	Restart Restart   `json:"restart,omitempty"`
}

// Use is one way in which a consumer gets the subject.
type Use struct {
	Via       string `json:"via"`
	Key       string `json:"key,omitempty"`
	Container string `json:"container,omitempty"`
	InPlace   bool   `json:"inPlace"`
}

// Freshness is whether a consumer has the subject's present value.
type Freshness string

// The states of a consumer.
const (
	Current    Freshness = "current"
	Stale      Freshness = "stale"
	Rolling    Freshness = "rolling"    // it is being restarted
	Unknown    Freshness = "unknown"    // nothing shows what it was given
	Unaffected Freshness = "unaffected" // no running program holds the value
)

// Restart is what --restart does about a consumer.
type Restart string

// The outcomes of --restart.
const (
	RestartPlanned Restart = "planned"
	RestartDone    Restart = "done"
	RestartFailed  Restart = "failed"
)

func (d Consumers) layOut(p page) {
	p.title("Consumers of " + d.Subject + when(d.Namespace != "", " in "+d.Namespace))
	t := table{columns: []string{"consumer", "group", "state", "restart", "uses", "detail"}, whole: d.Namespace != ""}
	counts := map[Freshness]int{}
	for _, c := range d.Consumers {
		t.add(strings.ToLower(c.Kind)+"/"+c.Name, c.Group, string(c.State), string(c.Restart),
			words.Some(slices.Compact(words.Map(c.Uses, Use.describe))), c.Detail)
		counts[c.State]++
	}
	if len(t.rows) > 0 {
		p.table(t)
	}
	tone, summary := text.Good, words.Count(len(d.Consumers), "consumer")
	for _, state := range []Freshness{Stale, Rolling, Unknown} {
		if counts[state] > 0 {
			tone, summary = text.Caution, summary+fmt.Sprintf(", %d %s", counts[state], state)
		}
	}
	p.paragraph(tone, summary+".")
	listSection(p, "Notes", d.Notes)
}

func (u Use) describe() string { return joined(" ", u.Via, u.Key, when(u.InPlace, "(in place)")) }
