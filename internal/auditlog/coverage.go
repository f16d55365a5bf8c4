package auditlog

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/handout"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	// longestSilence allows for a quiet policy, and for the time that fetching a log takes.
	longestSilence = 15 * time.Minute
	// leaseSlack is more than the 10 s after which an API server renews its lease.
	leaseSlack = time.Minute
)

// coverage is which time and which API servers a log is of.
type coverage struct {
	known  Known
	from   time.Time
	events int
	whole  span
	// stretches are each shorter than a silence that matters, so none can hide one.
	stretches map[time.Time]span
	// servers are told apart by the lease that each renews through itself. No other field names them.
	servers map[string]span

	nodes               map[string]bool
	ownNode, otherNodes bool
}

func newCoverage(known Known) coverage {
	c := coverage{known: known, from: known.From(), stretches: map[time.Time]span{}, servers: map[string]span{}, nodes: map[string]bool{}}
	for _, node := range known.Nodes {
		c.nodes[node.Name] = true
	}
	return c
}

func (c *coverage) size() int { return len(c.stretches) + len(c.servers) }

func (c *coverage) add(event Event) {
	moment, stretch := span{event.LoggedAt, event.LoggedAt}, event.LoggedAt.UTC().Truncate(longestSilence)
	c.events++
	c.whole, c.stretches[stretch] = c.whole.with(moment), c.stretches[stretch].with(moment)
	if event.User.Name == "system:apiserver" && event.Verb == "update" && event.Object.Resource == "leases" {
		name := clipped(event.Object.Name)
		c.servers[name] = c.servers[name].with(moment)
	}
	if node, found := strings.CutPrefix(event.User.Name, nodePrefix); found && c.isRecent(event.LoggedAt) {
		c.ownNode, c.otherNodes = c.ownNode || c.nodes[node], c.otherNodes || !c.nodes[node]
	}
}

func (c *coverage) isRecent(moment time.Time) bool {
	return !moment.Before(c.from) && c.known.Now.Sub(moment) <= longestSilence
}

// gaps say why the log does not cover the time in question.
func (c *coverage) gaps() (gaps []string) {
	add := func(format string, args ...any) { gaps = append(gaps, fmt.Sprintf(format, args...)) }
	if !c.from.IsZero() && c.whole.first.After(c.from) {
		add("It begins at %s, and must reach back to before %s.", handout.Moment(c.whole.first), handout.Moment(c.from))
	}
	if silences := c.silences(); len(silences) > 0 {
		add("It has no event %s.", words.Some(silences))
	}
	switch reissued := c.known.Rotation.Ended[phases.Reissue]; {
	case c.known.Now.Sub(c.whole.last) > longestSilence:
		add("It ends at %s, more than %.0f minutes ago.", handout.Moment(c.whole.last), longestSilence.Minutes())
	case c.whole.last.Before(reissued):
		add("It ends at %s, before reissue ended.", handout.Moment(c.whole.last))
	case c.whole.last.Before(c.from):
		add("It ends at %s, before the time in question began.", handout.Moment(c.whole.last))
	case c.otherNodes && !c.ownNode && len(c.nodes) > 0:
		add("None of the nodes that call in it is in this cluster, so it seems to be another cluster's.")
	}
	if logged, running := c.serversLogged(), c.serversRunning(); len(gaps) == 0 && logged > 0 && logged < running {
		add("It covers only %d of the %d API servers, each of which writes a log of its own.", logged, running)
	}
	return gaps
}

func (c *coverage) silences() (silences []string) {
	stretches := slices.SortedFunc(maps.Values(c.stretches), func(a, b span) int { return a.first.Compare(b.first) })
	for i := 1; i < len(stretches) && !c.from.IsZero(); i++ {
		began, ended := stretches[i-1].last, stretches[i].first
		if ended.Sub(began) > longestSilence && ended.Sub(c.from) > longestSilence {
			silences = append(silences, fmt.Sprintf("from %s to %s", handout.Moment(began), handout.Moment(ended)))
		}
	}
	return silences
}

// serversLogged counts at both ends of the time in question, since a master may be replaced within it.
func (c *coverage) serversLogged() int {
	atStart, atEnd := 0, 0
	for _, renewed := range c.servers {
		if c.from.IsZero() || !renewed.first.After(c.from.Add(leaseSlack)) && !renewed.last.Before(c.from) {
			atStart++
		}
		if c.isRecent(renewed.last) {
			atEnd++
		}
	}
	return min(atStart, atEnd)
}

func (c *coverage) serversRunning() (count int) {
	for _, node := range c.known.Nodes {
		if node.Master && node.Ready {
			count++
		}
	}
	return count
}
