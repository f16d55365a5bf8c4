package credential

import (
	"context"
	"errors"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/kops"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// Witness puts questions to the machines that run now.
type Witness struct {
	set *Set
	// machines have been judged at the point of trust in question. Bastions are among them if a credential reaches those.
	machines []roll.Machine
	masters  []cloud.Instance

	etcd etcdAnswers // nil until its members have been asked

	contradicting, unanswered, silentMembers []report.Subject
}

func (s *Set) witness(machines []roll.Machine) *Witness {
	w := &Witness{set: s, machines: machines}
	for _, machine := range machines {
		if machine.Role.IsMaster() && machine.State == cloud.Running {
			w.masters = append(w.masters, machine.Instance)
		}
	}
	return w
}

func (w *Witness) kubelets() (instances []cloud.Instance) {
	for _, machine := range w.machines {
		if machine.State == cloud.Running && machine.Role != kops.Bastion {
			instances = append(instances, machine.Instance)
		}
	}
	return instances
}

// Evidence asks each credential's verifiers what they accept, present and sign with.
func (s *Set) Evidence(ctx context.Context, machines []roll.Machine, at phases.Trust) ([]finding.Finding, error) {
	w := s.witness(machines)
	var findings []finding.Finding
	for _, each := range rotated[gatekeeper](s) {
		found, err := each.evidence(ctx, w, at)
		if err != nil {
			return nil, err
		}
		findings = append(findings, found...)
	}
	return slices.Concat(check.ContradictingServers(w.contradicting), check.UnprovenServers(s.Course, w.unanswered), check.UnprovenMembers(w.silentMembers), findings), context.Cause(ctx)
}

// requestMaker makes a fresh credential with a key, which only distrust of that key can fail.
type requestMaker func(pki.Key) (probe.Request, error)

func (w *Witness) try(ctx context.Context, requestWith requestMaker, key pki.Key) []probe.Server {
	request, err := requestWith(key)
	if err != nil {
		return probe.NoneAsked(err)
	}
	return w.present(ctx, request)
}

// present never returns an empty list, which would pass for every server having answered well.
func (w *Witness) present(ctx context.Context, request probe.Request) []probe.Server {
	if len(w.masters) == 0 {
		return probe.NoneAsked(errors.New("AWS lists no running master"))
	}
	return w.set.Prober.Try(ctx, w.masters, request)
}

// note records an API server's answer for the gate.
func (w *Witness) note(server probe.Server, err error, good bool, otherwise string) {
	switch {
	case err != nil:
		w.unanswered = append(w.unanswered, report.Subject{Name: check.APIServer + server.Name, Reason: err.Error()})
	case !good:
		w.contradicting = append(w.contradicting, report.Subject{Name: check.APIServer + server.Name, Reason: otherwise})
	}
}

// requireAccepted tries a keyset's incoming key on every API server, and returns those that answered.
func (w *Witness) requireAccepted(ctx context.Context, k keyset, requestWith requestMaker) (answered []probe.Server) {
	for _, server := range w.try(ctx, requestWith, k.incoming()) {
		accepted, err := server.Accepted()
		w.note(server, err, accepted, "refuses the incoming "+k.name)
		if err == nil {
			answered = append(answered, server)
		}
	}
	return answered
}
