package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"rotator/internal/auditlog"
	"rotator/internal/cli/workloads"
	"rotator/internal/fault"
)

// auditPaths is --audit-log, which adds up.
type auditPaths struct{ paths *[]string }

func (auditPaths) Repeats()         {}
func (auditPaths) Type() string     { return "file" }
func (a auditPaths) String() string { return strings.Join(*a.paths, ",") }

func (a auditPaths) Set(typed string) error {
	if typed == "-" {
		typed = os.Stdin.Name()
	}
	*a.paths = append(*a.paths, expandHome(typed))
	return nil
}

func addAuditFlags(command *cobra.Command, logs *auditlog.Logs, purpose string) {
	command.Flags().Var(auditPaths{&logs.Paths}, workloads.AuditLogFlag, purpose+" (JSON lines, plain or gzip); repeat it for each API server's")
	command.Flags().Var(parsed(&logs.Window, "duration", parseLimit), workloads.AuditWindowFlag, "count only the calls of this long before now (default: all since promote ended)")
}

func checkAuditFlags(logs auditlog.Logs) error {
	if logs.Window > 0 && len(logs.Paths) == 0 {
		return fault.Usage.Errorf("--audit-window does nothing without --audit-log").WithHint("pass --audit-log FILE, or leave it out")
	}
	return logs.Exist()
}

func (f *runFlags) addAuditGate(command *cobra.Command) {
	inSection(command, "Running", func() {
		addAuditFlags(command, &f.auditLogs, "stop before distrust while this Kubernetes audit log shows calls with an old credential")
	})
	inSection(command, overrideSection, func() {
		overrides := &f.options.Overrides
		overrideFlag(command, "abandon-callers", &overrides.AbandonCallers, &overrides.Named.Callers, "USER", "lock out those whom --audit-log shows with an old credential")
	})
}
