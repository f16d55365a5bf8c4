// Package cloud describes a cluster's groups and instances.
package cloud

import (
	"context"
	"time"
)

// Cloud reads and replaces the machines of one cluster. Reads may lag behind
// writes, and a write that returns an error may still have happened.
type Cloud interface {
	// Groups lists the cluster's groups.
	Groups(ctx context.Context) ([]Group, error)
	// Inventory lists the cluster's groups and every instance with its tag.
	Inventory(ctx context.Context) (Inventory, error)
	// InventoryOf is Inventory for some of kOps' instance groups. It describes no instance of the others.
	InventoryOf(ctx context.Context, instanceGroups []string) (Inventory, error)
	// TemplateUserData returns the decoded user data of a template version,
	// or nil when that version no longer exists.
	TemplateUserData(ctx context.Context, template Template) ([]byte, error)
	// InstanceUserData returns an instance's decoded user data.
	InstanceUserData(ctx context.Context, id string) ([]byte, error)
	// Targets returns the state of each instance registered in a balancer.
	Targets(ctx context.Context, balancer string) (map[string]TargetState, error)
	// LaunchFailure says why a group's last launch failed, or "" if it did not.
	LaunchFailure(ctx context.Context, group string) (string, error)

	// Detach takes instances out of a group and its balancers and leaves them
	// running, so that the group launches replacements. They stay in the inventory.
	Detach(ctx context.Context, group string, ids []string) error
	// Deregister starts draining an instance from a balancer.
	Deregister(ctx context.Context, balancer, id string) error
	// Terminate ends instances. A group replaces those that it still has.
	Terminate(ctx context.Context, ids []string) error
}

// Inventory is the cluster's machines at about one moment.
type Inventory struct {
	Groups    []Group
	Instances []Instance
}

// Group keeps a number of instances running.
type Group struct {
	Name          string
	InstanceGroup string // kOps' name for it
	Desired       int
	Template      Template // what it would launch now
	Pinned        bool     // it names a numbered version, as Terraform's groups do
	Balancers     []string
	// Suspended names the suspended processes without which it would not replace an instance.
	Suspended []string
}

// Template is a numbered version of a launch template.
type Template struct {
	ID      string
	Version int64
}

// Instance is a machine.
type Instance struct {
	ID            string
	Group         string // "" when no group launched it; kept once detached
	InstanceGroup string
	Zone          string
	Address       string // private
	State         State
	Detached      bool
	LaunchedAt    time.Time
	Template      Template // what it was launched from
	KeyPair       string   // the name of its SSH key, or ""
}

// State is where an instance is in its life.
type State string

// The states. Running includes an instance that is still starting.
const (
	Running     State = "running"
	Warm        State = "warm"
	Terminating State = "terminating"
	Terminated  State = "terminated"
)

// Alive reports whether the instance runs or could run again.
func (i Instance) Alive() bool { return i.State == Running || i.State == Warm }

// TargetState is an instance's standing in a balancer.
type TargetState string

// The states of a registered target.
const (
	Healthy   TargetState = "healthy"
	Unhealthy TargetState = "unhealthy"
	Draining  TargetState = "draining"
)
