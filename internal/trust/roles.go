package trust

import (
	"rotator/internal/kops"
	"rotator/pkg/phases"
)

// Holds reports whether machines of a role hold a credential of this reach.
func Holds(role kops.Role, reach phases.Reach) bool {
	switch {
	case role.IsMaster():
		return reach.Any(phases.InKeyset | phases.Encrypts | phases.InTokenFile | phases.OnMachines)
	case role == kops.Node:
		return reach.Any(phases.OnNodes | phases.OnMachines)
	}
	return role == kops.Bastion && reach.Any(phases.OnBastions)
}
