package check

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

func TestKarpenterOutlook(t *testing.T) {
	const userData = "cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\nInstanceGroupName: spot\nNodeupConfigHash: h\n__EOF_KUBE_ENV\n"
	type outlook = *KarpenterOutlook
	unread := func(o outlook, minor uint) {
		o.Karpenter, o.Unread, o.Kops = kube.Karpenter{}, true, version.MajorMinor(1, minor)
	}
	emergency := func(o outlook) { o.Graceful, o.MayRefuse = false, false }
	// A code with an exclamation mark blocks.
	for name, test := range map[string]struct {
		edit func(outlook)
		want string
	}{
		"sound":                    {func(outlook) {}, ""},
		"not installed":            {func(o outlook) { o.Karpenter = kube.Karpenter{} }, ""},
		"v1alpha5":                 {func(o outlook) { o.Karpenter = kube.Karpenter{APIVersions: []string{"v1alpha5"}} }, "karpenter-old-api"},
		"v1beta1":                  {func(o outlook) { o.Karpenter = kube.Karpenter{APIVersions: []string{"v1beta1"}} }, "karpenter-old-api"},
		"v1beta1 beside v1":        {func(o outlook) { o.APIVersions = []string{"v1", "v1beta1"} }, ""},
		"kOps 1.33, unread":        {func(o outlook) { unread(o, 33) }, "karpenter-old-api"},
		"kOps 1.33, emergency":     {func(o outlook) { unread(o, 33); emergency(o) }, ""},
		"kOps 1.35, emergency":     {func(o outlook) { unread(o, 35); emergency(o) }, "nodeclass-not-updated"},
		"kOps 1.36, emergency":     {func(o outlook) { unread(o, 36); emergency(o) }, ""},
		"operator's class":         {func(o outlook) { o.Pools[0].ClassIsKops = false }, "nodeclass-not-updated!"},
		"and no node yet":          {func(o outlook) { o.Pools[0].ClassIsKops, o.Pools[0].Claims = false, nil }, "nodeclass-not-updated!"},
		"and midway":               {func(o outlook) { o.Pools[0].ClassIsKops, o.MayRefuse = false, false }, "nodeclass-not-updated"},
		"and an apply command":     {func(o outlook) { o.Pools[0].ClassIsKops, o.OthersApply = false, true }, "nodeclass-not-updated"},
		"and only leaves":          {func(o outlook) { o.Pools[0].ClassIsKops, o.ChangesKeys = false, false }, ""},
		"foreign user data":        {func(o outlook) { o.Pools[0].UserData = []byte("#!/bin/sh") }, "nodeclass-unreadable"},
		"not ready":                {func(o outlook) { o.Pools[0].Unready = "NodeClassNotFound" }, "nodepool-not-ready!"},
		"not ready, with no node":  {func(o outlook) { o.Pools[0].Unready, o.Pools[0].Claims = "NodeClassNotFound", nil }, ""},
		"full and frozen":          {func(o outlook) { o.Pools[0].Limit, o.Pools[0].NoDrift = "nodes: 1", true }, "nodepool-at-limit nodepool-budget"},
		"but nodes may be missing": {func(o outlook) { o.Pools[0].Limit, o.Pools[0].NoDrift, o.Deletes = "nodes: 1", true, true }, ""},
		"frozen at times":          {func(o outlook) { o.Pools[0].NoDriftAtTimes = true }, "nodepool-budget"},
	} {
		o := KarpenterOutlook{Groups: []string{"spot"}, Phase: phases.Stage, Graceful: true, MayRefuse: true, ChangesKeys: true, Karpenter: kube.Karpenter{
			APIVersions: []string{"v1"},
			Pools:       []kube.NodePool{{Name: "spot", UserData: []byte(userData), ClassIsKops: true, Claims: []kube.NodeClaim{{InstanceID: "i-1"}}}},
		}}
		test.edit(&o)
		var codes []string
		for _, f := range o.Findings() {
			if f.Phase != "stage" {
				t.Errorf("%s: %s is in phase %q", name, f.Code, f.Phase)
			}
			if f.Blocks {
				f.Code += "!"
			}
			codes = append(codes, f.Code)
		}
		if got := strings.Join(codes, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestCiliumLosesMasters(t *testing.T) {
	const cilium, balanced = "networking: {cilium: {}}", ", api: {loadBalancer: {class: Network}}"
	for _, test := range []struct {
		name, spec, release string
		want                bool
	}{
		{"a.k8s.local", cilium + balanced, "1.35.1", true},
		{"a.k8s.local", cilium, "1.35.2", false},
		{"a.k8s.local", cilium, "1.36.2", true},
		{"a.k8s.local", cilium + balanced, "1.36.2", false},
		{"a.k8s.local", cilium + ", topology: {dns: {type: None}}", "1.35.1", false},
		{"a.k8s.local", "networking: {calico: {}}", "1.35.1", false},
		{"a.example.com", cilium, "1.35.1", false},
	} {
		spec, err := kops.ParseSpec([]byte("apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nspec: {" + test.spec + "}"))
		if got := ciliumLosesMasters(&kops.Cluster{Name: test.name, Spec: spec}, version.MustParseGeneric(test.release)); err != nil || got != test.want {
			t.Errorf("%+v: got %t, %v", test, got, err)
		}
	}
}
