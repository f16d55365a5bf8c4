package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/cli/flagcheck"
	"rotator/internal/text"
)

const (
	sectionKey    = "section"
	commandColumn = len("  completion  ") // the longest name
	usageColumn   = 30
	widestHelp    = 100
)

const rootHelp = `rotator replaces the credentials of a kOps cluster on AWS, and the machines and
pods that hold them. Nothing changes without --yes, but by pause and resume.

Like kops, it finds the cluster by --name and --state, or by KOPS_CLUSTER_NAME
and KOPS_STATE_STORE.

Exit codes:
  0    done
  1    failed; running it again resumes
  2    wrong usage
  3    a check said no
  4    another run holds the lease
  5    paused: for --timeout, a window, a soak, a hold, a pause, or for you
  130  stopped by Ctrl-C (143 by another signal)`

const rootExample = `  rotator inspect        # what the cluster has, and when it expires
  rotator rotate         # the plan
  rotator rotate --yes   # the rotation
  rotator verify         # proof that the old credentials are dead`

var completionExamples = map[string]string{
	"bash":       "  source <(rotator completion bash)",
	"zsh":        `  rotator completion zsh > "${fpath[1]}/_rotator"`,
	"fish":       "  rotator completion fish > ~/.config/fish/completions/rotator.fish",
	"powershell": "  rotator completion powershell | Out-String | Invoke-Expression",
}

func init() {
	cobra.EnableCommandSorting = false
	cobra.EnableCaseInsensitive = true
}

// withHelpAndHints gives every command the same help, the same ways to take flags, and the same answers to mistakes.
func withHelpAndHints(root *cobra.Command) *cobra.Command {
	root.SetHelpFunc(printHelp)
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(explainFlagError)
	root.SetGlobalNormalizationFunc(normalizeFlag)
	completion := newCompletion(root)
	for _, command := range []*cobra.Command{root, completion} {
		command.Args = unknownCommand
		command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	}
	for _, command := range root.Commands() {
		if command.Args == nil && !command.HasSubCommands() {
			command.Args, command.ValidArgsFunction = noArguments, cobra.NoFileCompletions
		}
		addConfigFlag(command)
		flagcheck.Guard(command)
	}
	return root
}

func newCompletion(root *cobra.Command) *cobra.Command {
	root.InitDefaultCompletionCmd("completion")
	completion := root.Commands()[len(root.Commands())-1] // commands are not sorted
	completion.Short = "Print a script that completes commands and flags in a shell"
	completion.Long = ""
	completion.Example = completionExamples["bash"] + "\n" + completionExamples["zsh"] + "\n" + completionExamples["fish"]
	for _, shell := range completion.Commands() {
		shell.Short, shell.Long, shell.Example = "Print the completion script for "+shell.Name(), "", completionExamples[shell.Name()]
	}
	return completion
}

// inSection puts the flags that define adds under one heading of the help.
func inSection(command *cobra.Command, title string, define func()) {
	flags := command.Flags()
	flags.SortFlags = false
	earlier := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { earlier[flag.Name] = true })
	define()
	flags.VisitAll(func(flag *pflag.Flag) {
		if !earlier[flag.Name] {
			cobra.CheckErr(flags.SetAnnotation(flag.Name, sectionKey, []string{title}))
		}
	})
}

// flagSection is a heading and its flags, as the help and the reference show them.
type flagSection struct {
	title string
	flags []flagHelp
}

type flagHelp struct{ syntax, usage string }

func flagSections(command *cobra.Command) []flagSection {
	var sections []flagSection
	add := func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		title := cmp.Or(strings.Join(flag.Annotations[sectionKey], ""), "Flags")
		i := slices.IndexFunc(sections, func(section flagSection) bool { return section.title == title })
		if i < 0 {
			i, sections = len(sections), append(sections, flagSection{title: title})
		}
		sections[i].flags = append(sections[i].flags, describe(flag))
	}
	command.LocalFlags().VisitAll(add)
	command.InheritedFlags().VisitAll(add)
	return sections
}

func describe(flag *pflag.Flag) flagHelp {
	kind, usage := pflag.UnquoteUsage(flag)
	syntax := strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(kind))
	if flag.Shorthand != "" {
		syntax = "-" + flag.Shorthand + ", " + syntax
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return flagHelp{syntax, usage}
}

// printHelp wraps again any paragraph that is too wide, unless it is indented.
func printHelp(command *cobra.Command, _ []string) {
	w := command.OutOrStdout()
	width := text.ScreenOf(w).Width
	for paragraph := range strings.SplitSeq(cmp.Or(command.Long, command.Short), "\n\n") {
		tooWide := slices.ContainsFunc(strings.Split(paragraph, "\n"), func(line string) bool { return text.Width(line) > width })
		if tooWide && !strings.Contains(paragraph, "\n ") {
			paragraph = strings.Join(text.Wrap(paragraph, width), "\n")
		}
		fmt.Fprint(w, paragraph, "\n\n")
	}
	printUsage(w, command)
}

// printUsage replaces cobra's, which neither groups flags nor wraps them.
func printUsage(w io.Writer, command *cobra.Command) {
	width := min(text.ScreenOf(w).Width, widestHelp)
	entry := func(name string, column int, description string) {
		name = "  " + name + "  "
		if len(name) > column {
			fmt.Fprintln(w, strings.TrimRight(name, " "))
			name = ""
		}
		fmt.Fprintln(w, strings.Join(text.Hang(text.Pad(name, column), description, width), "\n"))
	}

	if command.HasAvailableSubCommands() {
		fmt.Fprintf(w, "Usage:\n  %s COMMAND [flags]\n\nCommands:\n", command.CommandPath())
		for _, sub := range command.Commands() {
			if sub.IsAvailableCommand() {
				entry(sub.Name(), commandColumn, sub.Short)
			}
		}
	} else {
		fmt.Fprintf(w, "Usage:\n%s\n", strings.Join(text.Hang("  ", command.UseLine(), width), "\n"))
	}
	if command.HasExample() {
		fmt.Fprintf(w, "\nExamples:\n%s\n", command.Example)
	}
	for _, section := range flagSections(command) {
		fmt.Fprintf(w, "\n%s:\n", section.title)
		for _, flag := range section.flags {
			entry(flag.syntax, usageColumn, flag.usage)
		}
	}
	if command.HasAvailableSubCommands() {
		fmt.Fprintf(w, "\n`%s COMMAND --help` describes a command.\n", command.CommandPath())
	}
}
