package credential

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/pkg/phases"
)

func TestMachinesOlderThanTheDockerConfigAreStale(t *testing.T) {
	begin := func() *optInCluster {
		c := newOptInCluster(t, dockerConfigName, "")
		c.putSecret(dockerConfigName, `{"a": 1}`)
		c.given = map[string][]byte{dockerConfigName: []byte(`{"a": 2}`)}
		return c
	}
	// write reports whether a machine that was launched just before is stale.
	write := func(c *optInCluster, launched time.Time) bool {
		t.Helper()
		set := c.run()
		c.must(set.Write(t.Context(), phases.Staged))
		if set.Cutoff(kops.Node).Excludes(c.tick()) || set.Cutoff(kops.Bastion).Excludes(launched) || c.oldWorksIn() != nil {
			t.Error("a new machine or a bastion is stale, or the proof fails")
		}
		return set.Cutoff(kops.Node).Excludes(launched)
	}

	c := begin()
	launched := c.tick()
	if c.oldWorksIn() == nil || !write(c, launched) {
		t.Error("the old config passes")
	}
	// An escalation has no file, writes nothing new, and still owes that machine.
	c.state.Files = map[string]string{dockerConfigName: fmt.Sprintf("%x", sha256.Sum256(c.given[dockerConfigName]))}
	c.state.Audit.Plans = []checkpoint.EarlierPlan{{Archive: c.state.Archive}}
	c.state.Archive, c.state.Archived, c.state.Since, c.kind, c.given = "second", nil, c.tick(), intent.Turning, nil
	if !write(c, launched) {
		t.Error("an escalation spares a machine with the old config")
	}

	c = begin()
	write(c, c.now)
	launched = c.tick()
	c.rollBack()
	if !write(c, launched) {
		t.Error("a rollback spares a machine with the new config")
	}

	c = begin()
	c.rollBack()
	if write(c, c.now.Add(-time.Hour)) {
		t.Error("a rollback of nothing replaces a machine")
	}
}

func TestTheSameDockerConfigIsRefusedHoweverItIsLaidOut(t *testing.T) {
	c := newOptInCluster(t, dockerConfigName, "")
	c.putSecret(dockerConfigName, `{"a": 1, "b": 2}`)
	c.given = map[string][]byte{dockerConfigName: []byte("{\n\t\"b\":2,\"a\":1}\n")}
	c.expectFindings("file-unchanged")
}
