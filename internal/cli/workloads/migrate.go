package workloads

import (
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"rotator/internal/migrate"
	"rotator/internal/reload/custom"
	"rotator/internal/words"
)

type migrateCommand struct {
	reloaders, waves []string
	output           string
	kube             kubeFlags
}

// NewMigrate returns `rotator migrate`.
func NewMigrate() *cobra.Command {
	c := &migrateCommand{}
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Print the chart's values that replace Reloader or Wave",
		Long: `Read a cluster's Reloader or Wave and every workload's annotations, and print
the values for rotator's chart. Comments in them say what is left to do, and
each way in which the behaviour will differ.

It changes nothing, and prints no secret. It exits with 3 when it finds neither
program, or cannot tell how one runs.`,
		Example: `  rotator migrate > values.yaml
  rotator migrate --reloader tools/restarter     # its image has another name
  rotator migrate -o json | jq .differences`,
		RunE: c.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&c.reloaders, "reloader", nil, "Reloader's Deployment, as `namespace/name`; else both programs are searched for")
	flags.StringSliceVar(&c.waves, "wave", nil, "Wave's Deployment, as `namespace/name`")
	flags.StringVarP(&c.output, "output", "o", "yaml", "the `format` of the result: yaml or json")
	c.kube.add(command)
	flags.Lookup("namespace").Usage = "search only this namespace for Reloader and Wave; else all"
	return command
}

func (c *migrateCommand) run(command *cobra.Command, _ []string) error {
	format, err := words.Choose("format", c.output, []string{"yaml", "json"})
	if err != nil {
		return err
	}
	query, err := c.query(command)
	if err != nil {
		return err
	}
	config, _, err := c.kube.load()
	if err != nil {
		return err
	}
	ctrllog.SetLogger(logr.Discard())
	api, err := client.New(config, client.Options{Scheme: custom.Scheme(builtin.AddToScheme)})
	if err != nil {
		return err
	}
	result, err := migrate.Plan(command.Context(), api, config.Host, query)
	if err != nil {
		return err
	}
	encode := result.YAML
	if format == "json" {
		encode = result.JSON
	}
	encoded, err := encode()
	if err == nil {
		_, err = command.OutOrStdout().Write(encoded)
	}
	return err
}

func (c *migrateCommand) query(command *cobra.Command) (migrate.Query, error) {
	query := migrate.Query{Namespace: c.kube.overrides.Context.Namespace}
	for _, given := range []struct {
		peer  migrate.Peer
		names []string
	}{{migrate.Reloader, c.reloaders}, {migrate.Wave, c.waves}} {
		for _, typed := range distinct(given.names) {
			namespace, name, whole := strings.Cut(typed, "/")
			if !whole {
				namespace, name = query.Namespace, typed
			}
			if namespace == "" || name == "" || strings.Contains(name, "/") {
				return query, misuse(command, "%q is not the NAMESPACE/NAME of a Deployment", typed)
			}
			query.Named = append(query.Named, migrate.Install{Peer: given.peer, Namespace: namespace, Name: name})
		}
	}
	return query, nil
}
