package phases

import "slices"

// Cluster is what planning needs to know about a cluster.
type Cluster struct {
	Keysets          []string // those that its machines hold
	HasTokens        bool
	TokenAuthFile    bool // API servers accept the static tokens
	HasEncryptionKey bool
}

// Choices are the operator's.
type Choices struct {
	Strategy    Strategy
	Credentials []string
	NodeRolls   int // 2, or 3 for kOps' own order
	// Bridged has API servers send a bridge from the old CA, so that each node is replaced once less.
	Bridged bool
	// Reach is what credentials touch that Credentials does not name.
	Reach Reach
}

// Plan is a rotation's phases in order. A phase may have no steps.
type Plan []Phase

// Phase is a unit that can be run alone.
type Phase struct {
	Name  Name
	Steps []Step
}

// Step is an action that brings part of the cluster to a point of trust.
type Step struct {
	Action Action
	Trust  Trust
}

// New plans a rotation. A rollback is the same plan with the keys swapped.
func New(cluster Cluster, choices Choices) Plan {
	touched := choices.Reach
	for _, name := range choices.Credentials {
		touched |= ReachOf(name)
	}
	if touched&StaticTokens != 0 && cluster.TokenAuthFile {
		touched |= InTokenFile
	}
	if touched&OnNodes != 0 && choices.NodeRolls == 2 {
		touched |= narrowing
	}
	if touched&PodCA != 0 && choices.Bridged {
		touched |= bridging
	}

	var plan Plan
	for _, template := range strategies[choices.Strategy] {
		phase := Phase{Name: template.name}
		for _, rule := range template.rules {
			if rule.ifAny&touched != 0 {
				phase.Steps = append(phase.Steps, Step{rule.action, rule.trust})
			}
		}
		plan = append(plan, phase)
	}
	return plan
}

// Names lists a strategy's phases in order.
func (s Strategy) Names() []Name {
	var names []Name
	for _, template := range strategies[s] {
		names = append(names, template.name)
	}
	return names
}

// Does reports whether any step of the plan takes one of these actions.
func (p Plan) Does(actions ...Action) bool {
	return slices.ContainsFunc(p, func(phase Phase) bool { return phase.Does(actions...) })
}

// Does reports whether any step of the phase takes one of these actions.
func (p Phase) Does(actions ...Action) bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool { return slices.Contains(actions, step.Action) })
}
