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
	inSection(command, "Flags", func() {})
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

	found, err := rotation.Holders(ctx, s.edges, query.Credential)
	if err != nil {
		return report.Consumers{}, err
	}
	result := report.NewConsumers(s.edges.Cluster.Name, query.Credential)
	if query.Restart && query.Yes {
		err := rotation.RestartHolders(ctx, s.edges, query.Credential, rotation.Options{WaitTimeout: query.Timeout, Who: who(), Version: version()})
		if err != nil {
			return report.Consumers{}, err
		}
		if found, err = rotation.Holders(ctx, s.edges, query.Credential); err != nil {
			return report.Consumers{}, err
		}
	}
	for _, holder := range found {
		consumer := report.Consumer{Kind: holder.Kind, Name: holder.Name, Group: holder.Group, Uses: []report.Use{{Via: holder.How}}, State: report.Current}
		if holder.Stale {
			consumer.State = report.Stale
			if query.Restart && !query.Yes && holder.Kind == "pod" {
				consumer.Restart, result.Notes = report.RestartPlanned, []string{"Nothing was changed. Add --yes to restart the stale pods."}
			}
		}
		result.Consumers = append(result.Consumers, consumer)
	}
	return result, nil
}
