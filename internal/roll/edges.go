package roll

import (
	"context"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/roll/schedule"
	"rotator/pkg/cloud"
)

// Cloud is what a roll needs of a cloud.Cloud.
type Cloud interface {
	CloudReader
	CloudWriter
}

// CloudReader asks about load balancers and launches. The machines come from Rotation.Survey.
type CloudReader interface {
	Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error)
	LaunchFailure(ctx context.Context, group string) (string, error)
}

// CloudWriter takes machines out of service.
type CloudWriter interface {
	Detach(ctx context.Context, group string, ids []string) error
	Deregister(ctx context.Context, balancer, id string) error
	Terminate(ctx context.Context, ids []string) error
}

// Kube is what a roll needs of a kube.Cluster.
type Kube interface {
	KubeReader
	KubeWriter
}

// KubeReader changes nothing.
type KubeReader interface {
	schedule.Cluster
	Changed() <-chan struct{}
	LivePodsOn(ctx context.Context, node string) ([]kube.Pod, error)
	CanEvict(ctx context.Context, pod kube.Pod) error
	HeldNodes(ctx context.Context) ([]string, error)
	CriticalNodes(ctx context.Context) ([]string, error)
}

// KubeWriter takes Nodes out of service. A roll counts on its Evict to ask the judge of harm.
type KubeWriter interface {
	MarkNode(ctx context.Context, name string, mark kube.NodeMark) error
	RetireNode(ctx context.Context, name string, restriction kube.Restriction) error
	ReinstateNode(ctx context.Context, name string) error
	DeleteNode(ctx context.Context, name string) error
	Evict(ctx context.Context, pod kube.Pod) error
	DriftNodeClaim(ctx context.Context, node string) error
	DeleteNodeClaim(ctx context.Context, node string) error
}

// Progress is what a roll needs of a progress.Reporter.
type Progress interface {
	Count(noun string, done, total int)
	Waiting(reason string)
	Info(message string)
	Warn(message string)
}

// Rotation is what a roll needs of the rotation that it serves.
type Rotation interface {
	Survey(ctx context.Context) (Roster, error)
	SurveyMasters(ctx context.Context) (Roster, error)
	// Guard makes sure that whatever is launched next is right.
	Guard(ctx context.Context) error
	// Unready says, by name, which of these masters' API servers are not ready.
	Unready(ctx context.Context, masters []cloud.Instance) map[string]string
	// Ending records machines before they are terminated, and Ended notes when they were.
	Ending(ctx context.Context, machines []Machine) error
	Ended(machines []Machine)
	LastEnded(master bool) time.Time
	// Judge is the judge of harm at this moment.
	Judge() harm.Judge
	// NoteBalancer records how many healthy targets a group's balancer usually has.
	NoteBalancer(ctx context.Context, name string, usual harm.Targets) error
}
