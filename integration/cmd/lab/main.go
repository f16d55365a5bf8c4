// Command lab runs a kOps-shaped cluster on this machine. See docs/lab.md.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"rotator/integration/lab"
	"rotator/integration/lab/etcdstandin"
	"rotator/integration/lab/proc"
	"rotator/integration/lab/standin"
)

func main() {
	name := filepath.Base(os.Args[0])
	if err := run(name); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// run chooses by the name that the binary was called by: a lab's kops, terraform and etcd-manager are links to it.
func run(name string) error {
	var root *cobra.Command
	switch name {
	case proc.HostnameHelper:
		return proc.ExecWithHostname(os.Args[1], os.Args[2:])
	case "kops":
		root = standin.Kops()
	case "terraform":
		root = standin.Terraform()
	case "etcd-manager":
		root = etcdstandin.Command()
	default:
		root = labCommand()
	}
	root.SilenceUsage, root.SilenceErrors = true, true
	root.CompletionOptions.DisableDefaultCmd = true
	return root.Execute()
}

func labCommand() *cobra.Command {
	root := &cobra.Command{Use: "lab", Short: "A kOps-shaped cluster on this machine"}
	root.AddCommand(
		upCommand(),
		inDir("down", "End the lab", lab.Dir.Down),
		inDir("report", "Print what the lab has counted, as JSON", printReport),
	)
	for control, help := range map[lab.Control]string{
		lab.Reset:             "Zero the report's counts",
		lab.CrashControlPlane: "Kill every master's programs, and leave its instance running",
		lab.BlockInstances:    "Let the operator reach only the load balancer",
		lab.AllowInstances:    "Let the operator reach instance addresses again",
	} {
		root.AddCommand(inDir(string(control), help, func(dir lab.Dir) error { return dir.Do(control) }))
	}
	return root
}

// inDir makes a command that acts on the lab in --dir.
func inDir(name, help string, act func(lab.Dir) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: help, Args: cobra.NoArgs}
	dir := cmd.Flags().String("dir", "", "the lab's directory")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cmd.RunE = func(*cobra.Command, []string) error {
		absolute, err := filepath.Abs(*dir)
		if err != nil {
			return err
		}
		return act(lab.Dir(absolute))
	}
	return cmd
}

func printReport(dir lab.Dir) error {
	report, err := dir.Report()
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
