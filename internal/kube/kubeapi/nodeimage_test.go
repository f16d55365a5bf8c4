package kubeapi

import "testing"

func TestThePatchTakesAnImageThatNodesRun(t *testing.T) {
	masters := map[string]bool{"m1": true, "m2": true}
	withNodes := map[string]bool{"m1": true, "m2": true, "n1": false, "n2": false}
	for name, c := range map[string]struct {
		running  []placedImage
		isMaster map[string]bool
		want     string
	}{
		"the commonest":        {[]placedImage{{"agent", "n1"}, {"proxy", "n1"}, {"proxy", "n2"}}, withNodes, "proxy"},
		"not the masters' own": {[]placedImage{{"etcd", "m1"}, {"etcd", "m2"}, {"proxy", "n1"}}, withNodes, "proxy"},
		"none on a node":       {[]placedImage{{"etcd", "m1"}, {"proxy", "gone"}}, withNodes, ""},
		"no node at all":       {[]placedImage{{"etcd", "m1"}}, masters, "etcd"},
	} {
		running := map[placedImage]bool{}
		for _, place := range c.running {
			running[place] = true
		}
		if got, err := commonestImage(running, c.isMaster); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}
