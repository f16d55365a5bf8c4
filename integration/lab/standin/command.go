// Package standin stands in for kops, and for terraform applying what kops wrote.
// It turns specs and keysets into boot configuration, launch templates and groups, and does nothing else.
package standin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/state"
)

// Version is the release of kOps whose output the stand-in follows.
const Version = "1.35.2"

// Kops is the stand-in's `kops` command.
func Kops() *cobra.Command {
	root := &cobra.Command{Use: "kops", Short: "The lab's stand-in for kops"}
	name := root.PersistentFlags().String("name", os.Getenv("KOPS_CLUSTER_NAME"), "the cluster")
	store := root.PersistentFlags().String("state", os.Getenv("KOPS_STATE_STORE"), "the state store")
	update := &cobra.Command{Use: "update"}
	update.AddCommand(updateClusterCommand(store, name))
	root.AddCommand(versionCommand(), update)
	return root
}

func versionCommand() *cobra.Command {
	version := &cobra.Command{Use: "version", Args: cobra.NoArgs}
	short := version.Flags().Bool("short", false, "print only the number")
	version.Run = func(cmd *cobra.Command, _ []string) {
		if *short {
			fmt.Fprintln(cmd.OutOrStdout(), Version)
		} else {
			fmt.Fprintf(cmd.OutOrStdout(), "Client version: %s (the lab's stand-in)\n", Version)
		}
	}
	return version
}

func updateClusterCommand(store, name *string) *cobra.Command {
	cluster := &cobra.Command{Use: "cluster", Args: cobra.NoArgs}
	yes := cluster.Flags().BoolP("yes", "y", false, "apply the changes")
	roles := cluster.Flags().StringSlice("instance-group-roles", nil, "update only the groups with these roles")
	target := cluster.Flags().String("target", "direct", "direct, or terraform to leave the changes to `terraform apply`")
	cluster.Flags().String("out", "", "ignored")
	cluster.Flags().Bool("create-kube-config", true, "ignored")
	cluster.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, role := range *roles {
			if !slices.Contains([]string{"control-plane", "apiserver", "node", "bastion"}, role) {
				return fmt.Errorf("invalid instance group role %q", role)
			}
		}
		if *target == "terraform" {
			fmt.Fprintln(cmd.OutOrStdout(), "Nothing is applied until you run: terraform apply")
			return nil
		}
		return update{roles: *roles, apply: *yes}.run(cmd.Context(), *store, *name, cmd.OutOrStdout())
	}
	return cluster
}

// Terraform is the stand-in's `terraform` command. It pins each group to a numbered template version.
func Terraform() *cobra.Command {
	root := &cobra.Command{Use: "terraform", Short: "The lab's stand-in for terraform"}
	for verb, apply := range map[string]bool{"plan": false, "apply": true} {
		root.AddCommand(&cobra.Command{
			Use:                verb,
			DisableFlagParsing: true, // -auto-approve and its like change nothing here
			RunE: func(cmd *cobra.Command, _ []string) error {
				store, name := os.Getenv("KOPS_STATE_STORE"), os.Getenv("KOPS_CLUSTER_NAME")
				return update{apply: apply, pinVersions: true}.run(cmd.Context(), store, name, cmd.OutOrStdout())
			},
		})
	}
	return root
}

// update is one run of `kops update cluster`.
type update struct {
	roles       []string
	apply       bool
	pinVersions bool

	aws   cloud.Clients
	store state.Store
	// created and modified list the resources that differ, as Type/name.
	created, modified []string
}

func (u update) run(ctx context.Context, store, name string, out io.Writer) error {
	endpoint := os.Getenv(cloud.EndpointVariable)
	if endpoint == "" || store == "" || name == "" {
		return errors.New("the stand-in needs a lab's environment: source the env file in the lab's directory")
	}
	u.aws = cloud.NewClients(endpoint)
	u.store = state.Open(u.aws.S3, strings.TrimSuffix(store, "/")+"/"+name)
	if err := u.converge(ctx); err != nil {
		return err
	}
	switch {
	case u.apply:
		fmt.Fprintln(out, "Cluster changes have been applied to the cloud.")
	case len(u.created)+len(u.modified) == 0:
		fmt.Fprintln(out, "No changes need to be applied")
	default:
		printChanges(out, "Will create resources:", u.created)
		printChanges(out, "Will modify resources:", u.modified)
		fmt.Fprintln(out, "Must specify --yes to apply changes")
	}
	return nil
}

// noteChange records that a resource differs. The caller mends it only if u.apply is set.
func (u *update) noteChange(resource string, exists bool) {
	if exists {
		u.modified = append(u.modified, resource)
	} else {
		u.created = append(u.created, resource)
	}
}

func printChanges(out io.Writer, heading string, resources []string) {
	if len(resources) > 0 {
		fmt.Fprintln(out, heading)
	}
	for _, resource := range slices.Sorted(slices.Values(resources)) {
		fmt.Fprintf(out, "  %s\n  \t%-20s\t%s\n\n", resource, "Contents", "(the stand-in shows no difference)")
	}
}
