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
	// Outside are the holders of a cluster credential that no rotation replaces or restarts.
	Outside  []Consumer `json:"outside,omitempty"`
	AuditLog *AuditLog  `json:"auditLog,omitempty"`
	Notes    []string   `json:"notes"`
}

// EveryCredential is the subject when an audit log is read and no credential is named.
const EveryCredential = "the cluster's credentials"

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
	if d.Subject != EveryCredential {
		layOutConsumers(p, d.Consumers, "consumer", d.Namespace != "")
	}
	if len(d.Outside) > 0 {
		p.heading("Yours to replace")
		layOutConsumers(p, d.Outside, "holder", true)
	}
	if d.AuditLog != nil {
		d.AuditLog.layOut(p)
	}
	listSection(p, "Notes", d.Notes)
}

func layOutConsumers(p page, consumers []Consumer, noun string, whole bool) {
	t := table{columns: []string{noun, "group", "state", "restart", "uses", "detail"}, whole: whole}
	counts := map[Freshness]int{}
	for _, c := range consumers {
		t.add(strings.ToLower(c.Kind)+"/"+c.Name, c.Group, string(c.State), string(c.Restart),
			words.Some(slices.Compact(words.Map(c.Uses, Use.describe))), c.Detail)
		counts[c.State]++
	}
	if len(t.rows) > 0 {
		p.table(t)
	}
	p.paragraph(summarize(words.Count(len(consumers), noun), counts))
}

func summarize(total string, counts map[Freshness]int) (text.Tone, string) {
	tone, summary := text.Good, total
	for _, state := range []Freshness{Stale, Rolling, Unknown} {
		if counts[state] > 0 {
			tone, summary = text.Caution, summary+fmt.Sprintf(", %d %s", counts[state], state)
		}
	}
	return tone, summary + "."
}

func (u Use) describe() string { return joined(" ", u.Via, u.Key, when(u.InPlace, "(in place)")) }
