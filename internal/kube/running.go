package kube

import "time"

// Running is what the cluster shows of the configuration that its machines booted with.
type Running struct {
	Issuer   string                    // of the tokens that one of the API servers signs
	Machines map[string]RunningMachine // by instance ID
}

// RunningMachine is what a Node and its mirror pods show.
type RunningMachine struct {
	JoinedAt       time.Time
	KubeletVersion string
	APIServerArgs  []string
}
