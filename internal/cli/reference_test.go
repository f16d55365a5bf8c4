package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"rotator/internal/text"
)

var update = flag.Bool("update", false, "write docs/commands.md")

const referenceFile = "../../docs/commands.md"

func allCommands(command *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{command}
	for _, sub := range command.Commands() {
		if sub.IsAvailableCommand() {
			commands = append(commands, allCommands(sub)...)
		}
	}
	return commands
}

func reference() string {
	root := NewRoot()
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\n<!-- Generated from the commands' help by `make reference`. -->\n\n```text\n%s\n```\n\n", root.Long)
	page.WriteString("Durations take a unit: `30s`, `15m`, `1h30m`, `90d`, `1y`. Names of phases, credentials and formats may be in any letter case.\n")
	page.WriteString("A flag with an empty value is refused, so an unset shell variable cannot widen a rotation.\n")
	page.WriteString("Lists take commas or spaces. A repeated list, `--follow`, notice or selector of `consumers` adds to the earlier one. Any other flag with two values is refused,\n")
	page.WriteString("except that `controller` logs a warning and takes the later, so that the chart's `extraArgs` can override.\n\n| Command | Purpose |\n|---|---|\n")
	for _, command := range root.Commands() {
		fmt.Fprintf(&page, "| [`%s`](#rotator-%[1]s) | %s |\n", command.Name(), command.Short)
	}
	cell := strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`, "$", `\$`).Replace
	for _, command := range root.Commands() {
		description := command.Long
		if description == "" {
			description = command.Short + "."
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n```sh\n%s\n```\n", command.CommandPath(), description, strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")[1:])
		for _, section := range flagSections(command) {
			fmt.Fprintf(&page, "\n| %s | |\n|---|---|\n", section.title)
			for _, flag := range section.flags {
				fmt.Fprintf(&page, "| `%s` | %s |\n", strings.ReplaceAll(flag.syntax, "|", `\|`), cell(flag.usage))
			}
		}
	}
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(referenceFile, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, _ := os.ReadFile(referenceFile); string(written) != reference() {
		t.Error("docs/commands.md is out of date: run `make reference`")
	}
}

func TestEveryHelpHasExamplesAndFits(t *testing.T) {
	for _, command := range allCommands(NewRoot()) {
		var help strings.Builder
		if code := Main(append(strings.Fields(command.CommandPath())[1:], "--help"), &help, &help); code != 0 || !strings.Contains(help.String(), "\nExamples:\n") {
			t.Errorf("%s: exit code %d, or no examples in\n%s", command.CommandPath(), code, &help)
		}
		for _, line := range strings.Split(help.String(), "\n") {
			if text.Width(line) > 80 && !strings.Contains(command.Example, line) {
				t.Errorf("%s: wider than 80 columns: %s", command.CommandPath(), line)
			}
		}
	}
}

func TestExamplesUseFlagsThatExist(t *testing.T) {
	for _, command := range allCommands(NewRoot()) {
		for line := range strings.Lines(strings.ReplaceAll(command.Example, "\\\n", "")) {
			call, isCall := strings.CutPrefix(strings.TrimSpace(line), "rotator ")
			if !isCall {
				continue
			}
			if end := strings.IndexAny(call, "#|>"); end >= 0 {
				call = call[:end]
			}
			found, flags, err := NewRoot().Find(strings.Fields(call))
			if err == nil {
				err = found.ParseFlags(flags)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
	}
}
