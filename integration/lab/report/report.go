// Package report counts what the lab's clients and machines go through.
package report

import "time"

// Version is the version of the report's format.
const Version = 1

// The roles of instances.
const (
	Master = "master"
	Node   = "node"
)

// The kinds of failure.
const (
	AuthFailure = "auth_failure"
	Unavailable = "unavailable"
	SecretGap   = "token_secret_401"
	Ingress     = "ingress"
	LostWrite   = "lost_write"
)

// Report covers the time since the lab became ready, or since it was last reset.
type Report struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	// Requests counts the API calls of pods and of simulated kubelets.
	Requests int `json:"requests"`
	// AuthFailures counts those that met a 401 or a certificate error.
	AuthFailures int `json:"auth_failures"`
	// Unavailable counts the calls of pods that failed in another way for ten seconds.
	Unavailable int `json:"unavailable"`
	// TokenSecretGap is the longest time, in seconds, from a token Secret's reissue until its consumers had restarted.
	TokenSecretGap float64 `json:"token_secret_gap"`
	// TokenSecret401s counts the refusals in those gaps, which are not in AuthFailures.
	TokenSecret401s int `json:"token_secret_401s"`
	// IngressRequests counts the requests from outside to the ingress of a real lab, none of which is tried again.
	IngressRequests int `json:"ingress_requests"`
	IngressFailures int `json:"ingress_failures"`
	// Writes counts the counter's writes that the API acknowledged, and LostWrites those that it later did not have.
	Writes     int      `json:"writes"`
	LostWrites int      `json:"lost_writes"`
	Replaced   Replaced `json:"replaced"`
	// Failures are the latest few, with the repeats of each folded into one.
	Failures []Failure `json:"failures"`
	// Instances are in order of launch.
	Instances []Instance `json:"instances"`
	// Workloads are keyed by namespace/name.
	Workloads map[string]Workload `json:"workloads"`
}

// Replaced counts terminated instances.
type Replaced struct {
	Masters int `json:"masters"`
	Nodes   int `json:"nodes"`
}

// Failure is one client failing in one way.
type Failure struct {
	Kind  string    `json:"kind"`
	Who   string    `json:"who"`
	Why   string    `json:"why"`
	When  time.Time `json:"when"`
	Count int       `json:"count"`
}

// Instance is the life of one machine. A time is zero until it has come.
type Instance struct {
	ID         string    `json:"id"`
	Role       string    `json:"role"`
	Group      string    `json:"group"`
	PrivateIP  string    `json:"private_ip"`
	Launched   time.Time `json:"launched"`
	Ready      time.Time `json:"ready,omitzero"`
	Terminated time.Time `json:"terminated,omitzero"`
	// Waiting says why it has not finished booting.
	Waiting string `json:"waiting,omitempty"`
}

// Workload counts how the pods of one controller, or one bare pod, ended.
type Workload struct {
	Kind      string `json:"kind"`
	Evictions int    `json:"evictions"`
	Deletions int    `json:"deletions"`
	// Lost counts the pods that were still on an instance when it was terminated.
	Lost int `json:"lost"`
}
