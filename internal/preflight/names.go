package preflight

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/roll"
	"rotator/internal/words"
)

// checkNames holds the objects that overrides name against the cluster.
func (p *Preflight) checkNames(ctx context.Context, roster roll.Roster) []finding.Finding {
	course, named := p.Course, p.Course.Overrides.Named
	var masters []string
	for _, machine := range roster.Machines {
		if machine.Role.IsMaster() {
			masters = append(masters, machine.ID)
		}
	}
	findings := check.UnmatchedNames(course, "--allow-unproven-servers", "master", named.Servers, masters)
	if len(slices.Concat(named.Pods, named.Workloads, named.Nodes, named.Tokens, named.Copies)) == 0 {
		return findings
	}
	objects, err := p.namedObjects(ctx)
	if err != nil {
		return append(findings, finding.Warning("override-unmatched", "", "the objects that the overrides name could not be looked up: %v", err))
	}
	return slices.Concat(findings,
		check.UnmatchedNames(course, "--force-pods", "pod or workload", named.Pods, slices.Concat(objects.pods, objects.workloads)),
		check.UnmatchedNames(course, harm.Override, "workload", named.Workloads, objects.workloads),
		check.UnmatchedNames(course, "--abandon-nodes", "Node", named.Nodes, words.Map(p.API.Nodes(), func(node kube.Node) string { return node.Name })),
		check.UnmatchedNames(course, "--revoke-external-tokens", "token Secret", named.Tokens, objects.tokens),
		check.UnmatchedNames(course, "--abandon-copies", "object that is searched for copies", named.Copies, objects.searched),
	)
}

type objectNames struct{ pods, workloads, tokens, searched []string }

// namedObjects lists beyond the cache only what an override asks about.
func (p *Preflight) namedObjects(ctx context.Context) (objects objectNames, err error) {
	if !p.API.Synced {
		if !p.Credentials.Identity().Signer.CanSign() {
			return objects, errors.New("the cluster's CA cannot sign")
		}
		glance, cancel := context.WithTimeout(ctx, observe.Glance)
		defer cancel()
		if err := p.API.Sync(glance); err != nil {
			return objects, err
		}
	}
	for _, pod := range p.API.Pods() {
		objects.pods = append(objects.pods, pod.String())
		if pod.Workload.Kind != kube.Bare {
			objects.workloads = append(objects.workloads, pod.Workload.Title())
		}
	}
	named := p.Course.Overrides.Named
	if len(named.Tokens) > 0 {
		refs, err := p.API.TokenSecretRefs(ctx)
		if err != nil {
			return objects, err
		}
		objects.tokens = words.Map(slices.Collect(maps.Keys(refs)), func(ref kube.Ref) string { return "Secret " + ref.String() })
	}
	if len(named.Copies) > 0 {
		err = p.Credentials.Kube.Values(ctx, func(value kube.Value) {
			if title := value.Kind + " " + strings.TrimPrefix(value.Ref.String(), "/"); named.Copies.Cover(title) {
				objects.searched = append(objects.searched, title)
			}
		})
	}
	return objects, err
}
