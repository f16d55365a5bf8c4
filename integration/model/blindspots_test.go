package model

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/store"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// What rotator could not see must never pass for something that it found in order.

var errDenied = errors.New("access denied")

// withoutFile is a store that denies the files whose URL has this part.
type withoutFile struct {
	store.Store
	part string
}

func (s withoutFile) Get(ctx context.Context, url string) (store.Object, error) {
	if strings.Contains(url, s.part) {
		return store.Object{}, errDenied
	}
	return s.Store.Get(ctx, url)
}

// otherAccount is a cloud in which the cluster has no machines.
type otherAccount struct{ cloud.Cloud }

func (otherAccount) Inventory(context.Context) (cloud.Inventory, error) {
	return cloud.Inventory{}, nil
}

// withoutFirstVersion is a cloud that denies each launch template's first version.
type withoutFirstVersion struct{ cloud.Cloud }

func (c withoutFirstVersion) TemplateUserData(ctx context.Context, template cloud.Template) ([]byte, error) {
	if template.Version == 1 {
		return nil, errDenied
	}
	return c.Cloud.TemplateUserData(ctx, template)
}

// Inventory lists the machines of that version last, so that no other is looked at after them.
func (c withoutFirstVersion) Inventory(ctx context.Context) (cloud.Inventory, error) {
	inventory, err := c.Cloud.Inventory(ctx)
	slices.SortStableFunc(inventory.Instances, func(a, b cloud.Instance) int { return int(b.Template.Version - a.Template.Version) })
	inventory.Instances = slices.DeleteFunc(inventory.Instances, func(instance cloud.Instance) bool { return !instance.Alive() })
	return inventory, err
}

func TestVerifyFailsWhenItCannotLook(t *testing.T) {
	simulate(t, smallCluster(), only("apiserver-aggregator-ca"), func(c *cluster) {
		c.finish()
		_, err := look(c, func(ctx context.Context, edges rotation.Edges) (report.Proof, error) {
			edges.Cluster = edges.Cluster.Using(withoutFile{edges.Store, "/apiserver-aggregator-ca/"})
			return rotation.Verify(ctx, edges)
		})
		if !errors.Is(err, errDenied) {
			t.Errorf("without the keyset it said: %v", err)
		}
		_, err = look(c, func(ctx context.Context, edges rotation.Edges) (report.Proof, error) {
			edges.Cloud = otherAccount{edges.Cloud}
			return rotation.Verify(ctx, edges)
		})
		if fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), "no running master") {
			t.Errorf("with no master to ask it said: %v", err)
		}
	})
}

func TestStatusDoesNotGuessAtAKeysetThatItCannotRead(t *testing.T) {
	simulate(t, smallCluster(), only("apiserver-aggregator-ca"), func(c *cluster) {
		c.finish()
		status, err := look(c, func(ctx context.Context, edges rotation.Edges) (report.Status, error) {
			edges.Cluster = edges.Cluster.Using(withoutFile{edges.Store, "/apiserver-aggregator-ca/"})
			return rotation.Status(ctx, edges)
		})
		if err != nil {
			t.Fatal(err)
		}
		if keys := status.Credentials[0].Keys; len(keys) != 2 || keys[0].State != report.KeyUnknown || keys[1].State != report.KeyUnknown {
			t.Errorf("the keys are %+v", keys)
		}
	})
}

func TestOneUnreadMachineStopsARotationBegunByHand(t *testing.T) {
	s := smallCluster()
	s.groups = []groupShape{{name: "nodes", size: 1}}
	simulate(t, s, graceful, func(c *cluster) {
		c.with(func() {
			c.addForeignKey(kubernetesCA)
			c.updateNow()
		})
		c.settle()
		c.replaceByHand(func(m *machine) bool { return m.alive() && c.groups[m.group].name != "nodes" })
		c.wantNoWrite(func() {
			r := c.rotate(func(i *invocation) { i.edges.Cloud = withoutFirstVersion{i.edges.Cloud} })
			c.wantStop(r, fault.Refused, "cannot read a launch template")
		})
	})
}

func TestADryRunNamesOnlyAnArchiveThatWillExist(t *testing.T) {
	simulate(t, smallCluster(), only("encryption-key"), func(c *cluster) {
		c.rotateUntil(phases.Stage)
		note := func(options rotation.Options) string { return c.preview(options).Credentials[0].Note }
		if got := note(rotation.Options{Escalate: true, Only: c.options.Only}); !strings.HasSuffix(got, "rotator-archive-*") {
			t.Errorf("an escalation makes an archive of its own, but %s", got)
		}
		if got := note(rotation.Options{Rollback: true}); got != note(c.options) || strings.HasSuffix(got, "*") {
			t.Errorf("a rollback uses the rotation's archive, but %s", got)
		}
	})
}
