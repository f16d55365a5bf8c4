package model

import (
	"errors"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

var errDeniedByPolicy = errors.New("an admission policy denied the request")

// sickness is what is wrong with a cluster, through no fault of its credentials.
type sickness struct {
	// nodesCutOff keeps every node, old and new, from the API. Their pods go on serving.
	nodesCutOff bool
	cutOff      []int // the same, for some machines
	// daemonsBroken and podsBroken keep new pods of DaemonSets, and of all else, from starting.
	daemonsBroken, podsBroken bool
	refusedWrite              string    // the verb that Kubernetes refuses
	knownAt                   time.Time // when Kubernetes shows it, at the latest
}

func (s *sickness) cutsOff(m *machine) bool {
	return s.nodesCutOff && m.role == kops.Node || slices.Contains(s.cutOff, m.id)
}

func (s *sickness) keepsFromStarting(load *workload) bool {
	if load.neverStarts {
		return true
	}
	if load.Kind == kube.DaemonSet {
		return s.daemonsBroken
	}
	return s.podsBroken && load.Kind != kube.Static
}

// sicken makes this all that is wrong with the cluster. The zero value heals it.
func (w *world) sicken(s sickness) {
	w.sickness = s
	w.sickness.knownAt = time.Now().Add(w.shape.nodeGrace + w.shape.election + time.Second)
	for _, m := range w.machines {
		w.connect(m)
	}
}
