package cli

import (
	"github.com/spf13/cobra"

	"rotator/internal/cli/workloads"
	"rotator/internal/report"
	"rotator/internal/rotation"
)

// holders answers `rotator consumers` for a cluster credential.
type holders struct{ clusterFlags }

func (h *holders) AddFlags(command *cobra.Command) {
	inSection(command, "For a cluster credential", func() {
		h.addNameAndState(command)
		h.addLogFormat(command)
	})
}

func (h *holders) Consumers(command *cobra.Command, query workloads.Query) (report.Consumers, error) {
	ctx := command.Context()
	h.target.Kubeconfig, h.target.Context = query.Kubeconfig, query.Context
	s, err := h.open(ctx, command)
	if err != nil {
		return report.Consumers{}, err
	}
	defer s.display.Close()

	found, err := rotation.FindHolders(ctx, s.edges, query.Credential)
	if err != nil {
		return report.Consumers{}, err
	}
	result := report.NewConsumers(s.edges.Cluster.Name, query.Credential)
	if query.Restart {
		planned := found.PlanRestart()
		if query.Yes {
			err = found.Restart(ctx, query.Timeout)
		} else if planned > 0 {
			result.Notes = []string{"Nothing was changed. Add --yes to restart the stale pods."}
		}
	}
	result.Consumers = found.Consumers
	return result, err
}
