package intent

import (
	"fmt"
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/due"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// Kind is what a run does to the latest checkpoint.
type Kind int

// The kinds.
const (
	Starting Kind = iota
	Turning       // into a rollback or an emergency
	Resuming
	Idle // what was asked for is done
)

// Offer is a credential that the cluster has, or that its latest rotation names.
type Offer struct {
	Name  string
	Reach phases.Reach
	// Gone is one that the cluster no longer shows, and that cannot be chosen.
	Gone bool
	// OptIn is one that is rotated only when it is asked for.
	OptIn bool
	// Flag names the file that supplies its new value, or is "".
	Flag string
	// Archived is one whose old and new values are kept in the archive.
	Archived bool
}

// Cluster is what choosing a course needs to know.
type Cluster struct {
	Name     string
	SpecHash string
	Offers   []Offer
	Keysets  map[string]pki.Keyset
	Now      time.Time // by the state store's clock
	HasHook  bool
	Groups   []string // kOps' instance groups
	// Lifetimes are for Options.WhenDue. They were read after the checkpoint.
	Lifetimes []report.Lifetime
}

// Course is what one command is to do, and how.
type Course struct {
	Options
	Kind Kind
	Plan phases.Plan
	Last phases.Name // the last phase to run
	// Refusal keeps the run from executing, but not from being previewed.
	Refusal error
	Notes   []string
	// NotDue is set where Options.WhenDue is why the course is idle.
	NotDue *due.Verdict
	// Left is what preflight found to remain of the phase that an earlier run began.
	Left Left
	// Looks is a command that does not rotate, and so has no overrides.
	Looks bool
	// State is the checkpoint as it stands now. It is nil where a command looks at a cluster that was never rotated.
	State func() *checkpoint.State

	offers []Offer
}

// Left counts the machines that are stale at the recorded point of trust.
type Left struct {
	Phase phases.Name
	// LastStep is the last of that phase's steps that lead to that point.
	LastStep       int
	Masters, Nodes int
	// Surging means that other nodes are detached already. The last of their replacements has been booting for Booted.
	Surging bool
	Booted  time.Duration
}

// Look is the course of a command that only reads the latest rotation, which may be nil.
func Look(offers []Offer, latest *checkpoint.State) *Course {
	c := &Course{Kind: Idle, Looks: true, offers: offers, State: func() *checkpoint.State { return latest }}
	if latest != nil {
		c.Replan()
		c.Last = c.Plan[len(c.Plan)-1].Name
	}
	return c
}

// Replan makes the plan for the state.
func (c *Course) Replan() {
	state := c.State()
	c.Plan = phases.New(phases.Cluster{}, phases.Choices{Strategy: state.Strategy, Reach: c.Reach(), NodeRolls: state.NodeRolls, Bridged: state.Bridged})
}

// Note adds a line for the operator.
func (c *Course) Note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// Direction is the way that the plan goes.
func (c *Course) Direction() trust.Direction { return trust.DirectionOf(c.State()) }

// Verb names the command in a refusal.
func (c *Course) Verb() string {
	if c.Direction().Back {
		return "roll back"
	}
	return "rotate"
}

// Pace is the operator's limits, with the strategy's defaults.
func (c *Course) Pace() roll.Pace { return c.pace(c.State().Strategy) }

// GracefulStart is the one kind of run that needs a sound cluster: any other may be what mends it.
func (c *Course) GracefulStart() bool { return c.Kind == Starting && !c.State().Emergency() }

// OrPass adds an override to a hint, if the command has it.
func (c *Course) OrPass(hint, flag string) string {
	if c.Looks {
		return hint
	}
	return hint + ", or pass " + flag
}

// ReachOf is what one credential touches.
func (c *Course) ReachOf(name string) phases.Reach { return offerOf(c.offers, name).Reach }

// Reach is all that the rotated credentials touch.
func (c *Course) Reach() (all phases.Reach) {
	for _, name := range c.State().Credentials {
		all |= c.ReachOf(name)
	}
	return all
}

// Reaches reports whether machines of a role hold anything that is rotated.
func (c *Course) Reaches(role kops.Role) bool { return trust.Holds(role, c.Reach()) }

// Selected is the phases that this run has yet to run.
func (c *Course) Selected() phases.Plan {
	var selected phases.Plan
	for _, phase := range c.Plan {
		if c.Kind != Idle && !c.State().Phases.Done(phase.Name) {
			selected = append(selected, phase)
		}
		if phase.Name == c.Last {
			break
		}
	}
	return selected
}

// PhaseOf is the first selected phase that takes one of these actions, or "".
func (c *Course) PhaseOf(actions ...phases.Action) phases.Name {
	for _, phase := range c.Selected() {
		if phase.Does(actions...) {
			return phase.Name
		}
	}
	return ""
}

// PhaseDrainingNodes is the first selected phase that drains them, or "".
func (c *Course) PhaseDrainingNodes() phases.Name {
	for _, phase := range c.Selected() {
		if phase.Does(phases.ReplaceNodes) && !c.sparesNodesIn(phase.Name) {
			return phase.Name
		}
	}
	return ""
}

func (c *Course) sparesNodesIn(phase phases.Name) bool {
	return phase == phases.Stage && c.Direction().SparesNodes(phases.Staged)
}

// PhaseReplacing is the first phase still to come, selected or not, that replaces machines of a role, or "".
func (c *Course) PhaseReplacing(role kops.Role) phases.Name {
	actions := []phases.Action{phases.ReplaceNodes, phases.TerminateNodes}
	if role.IsMaster() {
		actions = []phases.Action{phases.ReplaceMasters, phases.RepairMasters, phases.TerminateMasters}
	}
	for _, phase := range c.Plan {
		spared := !role.IsMaster() && c.sparesNodesIn(phase.Name)
		if !c.State().Phases.Done(phase.Name) && phase.Does(actions...) && !spared {
			return phase.Name
		}
	}
	return ""
}

// RollsNodesTwice is false too when nodes hold no rotated CA: only a plan that narrows them repairs masters.
func (c *Course) RollsNodesTwice() bool {
	return c.State().NodeRolls == 2 && c.Plan.Does(phases.RepairMasters)
}

func offerOf(offers []Offer, name string) Offer {
	if i := slices.IndexFunc(offers, func(offer Offer) bool { return offer.Name == name }); i >= 0 {
		return offers[i]
	}
	return Offer{}
}

// RollsOfEachNode is how often a rotation of the cluster's CA replaces a node.
func (c *Course) RollsOfEachNode() int {
	if c.Direction().SparesNodes(phases.Staged) {
		return c.State().NodeRolls - 1
	}
	return c.State().NodeRolls
}
