package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/cli/config"
	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
)

// configured is a command with its flags as it would run with them.
func configured(t *testing.T, content string, args ...string) (*cobra.Command, string, error) {
	t.Helper()
	t.Setenv("KOPS_CLUSTER_NAME", "")
	folder := t.TempDir()
	path := filepath.Join(folder, "rotator.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	command, err := parse(t, args...)
	if err != nil {
		t.Fatal(err)
	}
	_, err = applyConfig(command, path)
	return command, folder, err
}

func given(command *cobra.Command) string {
	var flags []string
	command.Flags().Visit(func(flag *pflag.Flag) { flags = append(flags, flag.Name+"="+flag.Value.String()) })
	slices.Sort(flags)
	return strings.Join(flags, " ")
}

func TestAFileHoldsEveryFlag(t *testing.T) {
	values := []string{
		"3", "48h", "a", "a=b", "shop/db", "json", "emergency", "s3://bucket", "https://example.com/a",
		"Mon-Fri 01:00-05:00 Europe/Berlin", "arn:aws:iam::123456789012:role/a",
	}
	held := 0
	for _, command := range clusterCommands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name == configFlag || flag.Name == config.NameFlag || namesFiles(flag) {
				return
			}
			typed := map[string]string{} // by the way to write it in a file
			if flag.NoOptDefVal != "" {
				typed["true"] = "--" + flag.Name
			}
			if i := slices.IndexFunc(values, func(value string) bool {
				flagcheck.Forget(flag)
				return flag.Value.Set(value) == nil
			}); i >= 0 {
				typed[values[i]] = "--" + flag.Name + "=" + values[i]
			}
			if len(typed) == 0 {
				typed[values[0]] = "--" + flag.Name + "=" + values[0] // the file must then get the flag's own refusal
			}
			line := []string{command.Name()}
			if served := command.Flags().Lookup(serves[flag.Name]); served != nil {
				line = append(line, "--"+served.Name)
			}
			for value, arg := range typed {
				want, refusal := parse(t, append(line, arg)...)
				got, _, err := configured(t, fmt.Sprintf("defaults: {commands: {%s: {%s: %q}}}", command.Name(), flag.Name, value), line...)
				if invalid, refused := errors.AsType[*pflag.InvalidValueError](refusal); refused && strings.Contains(fmt.Sprint(err), invalid.Unwrap().Error()) {
					continue
				}
				if held++; err != nil || refusal != nil || given(got) != given(want) {
					t.Errorf("%s %s, from a file: %q, %v", command.Name(), arg, given(got), err)
				}
			}
		})
	}
	if held < 100 {
		t.Errorf("only %d settings were tried", held)
	}
}

func TestWhatAFileGivesACommand(t *testing.T) {
	for _, test := range []struct{ content, line, want string }{
		{"defaults: {max-surge: 2, validity: 1h}", "rotate", "max-surge=2"},
		{"defaults: {max-surge: 2}", "rotate --max-surge 3", "max-surge=3"},
		{"defaults: {only: [a, b]}", "rotate --only c", "only=c"},
		{"defaults: {strict: true}", "rotate --strict=false", "strict=false"},
		{"defaults: {until: stage}", "rotate --phase promote", "phase=promote"},
		{"defaults: {commands: {rotate: {yes: true}}}", "rotate --dry-run", "dry-run=true"},
		{"defaults: {commands: {rotate: {yes: true}}}", "rollback", ""},
		{"defaults: {max-age: 1y}", "rotate", ""},
		{"defaults: {max-age: 1y}", "inspect", "max-age=1y"},
		{"defaults: {max-age: 1y}", "rotate --when-due", "max-age=1y when-due=true"},
		{"defaults: {max-age: 1y, when-due: true}", "rotate", "max-age=1y when-due=true"},
		{"defaults: {max-age: 1y, when-due: true, soak: 1d}", "rotate --id a", "id=a soak=1d"},
		{"defaults: {max-age: 1y, when-due: true, soak: 1d, window: 01:00-05:00 UTC, hold-group: db}", "rotate --strategy emergency", "strategy=emergency"},
		{"defaults: {soak: 1d}", "rotate --escalate", "escalate=true"},
		{"defaults: {force-pods: [a/b, c/d], allow-disruption: true, abandon-nodes: false}", "rotate", "allow-disruption=true force-pods=a/b,c/d"},
		{"defaults: {notify: ['https://example.com/a', 'https://example.com/b']}", "rotate", "notify=2 URLs"},
		{"clusters: {a.io: {state: 's3://a', max-age: 1y}}", "fleet", "state=[s3://a]"},
		{"defaults: {id: 010, plan-id: 1e10}", "rotate", "id=010 plan-id=1e10"},
		{"{defaults: {strict: Yes, hook: a}, clusters: {a.io: {strict: off, hook: []}}}", "rotate", "name=a.io"},
		{"defaults: {kubeconfig: kube/config, kops: kops-1.36}", "rotate", "kops=kops-1.36 kubeconfig=FOLDER/kube/config"},
		{"defaults: {kubeconfig: /etc/config, kops: ./kops}", "rotate", "kops=FOLDER/kops kubeconfig=/etc/config"},
		{"clusters: {a.io: {}, b.io: {keypair: kubernetes-ca=elsewhere.pem}}", "rotate --name a.io", "name=a.io"},
	} {
		command, folder, err := configured(t, test.content, strings.Fields(test.line)...)
		if got := strings.ReplaceAll(given(command), folder, "FOLDER"); got != test.want || err != nil {
			t.Errorf("%s, with %s: %q, %v", test.line, test.content, got, err)
		}
	}
}

// Each is in the entry of another cluster, and most are of another command.
func TestAMistakeAnywhereInTheFileIsRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"max-surg: 1":                             "rotator.yaml:3: clusters > b.io > max-surg: unknown key: no cluster command has such a flag did you mean max-surge?",
		"commands: {rotat: {id: a}}":              "did you mean rotate?",
		"commands: {inspect: {max-surge: 1}}":     "`rotator inspect` has no such flag",
		"max-surge: lots":                         "give a number of nodes",
		"wait-timeout: 30":                        "give a number and a unit",
		"wait-timeout: [1m, 2m]":                  "one value, not a list",
		"strict: maybe":                           "true or false",
		"hook: off":                               "is no switch",
		"hook: ''":                                "it is empty",
		"window: Mon 01:00-05:00 Mars/Olympus":    "Mars/Olympus",
		"notify: example.com/SECRET":              "whole address",
		"yes: true":                               "put it under commands > rotate",
		"config: other.yaml":                      "cannot include another",
		"name: c.io":                              "only directly under defaults",
		"sts-role: 'https://example.com/SECRET'":  "give a role's ARN",
		"strategy: 'https://example.com/SECRET'":  "the URL",
		"strategy: '-----BEGIN SECRET KEY-----x'": "not its content",
	} {
		_, _, err := configured(t, "clusters:\n  a.io:\n  b.io: {"+entry+"}", "status", "--name", "a.io")
		said := fmt.Sprint(err, " ", fault.HintOf(err))
		if fault.KindOf(err) != fault.Usage || !strings.Contains(said, want) || strings.Contains(said, "SECRET") {
			t.Errorf("%s: %s", entry, said)
		}
	}
}

// Making the commands anew for each setting took seconds, and shows in the allocations.
func TestALargeFleetIsCheckedOnOneSetOfCommands(t *testing.T) {
	content := []byte("clusters:\n")
	for i := range 500 {
		content = fmt.Appendf(content, "  c%d.io: {state: s3://b%[1]d, max-surge: %[1]d, only: [a%[1]d], strict: %t}\n", i, i%2 == 0)
	}
	file, err := config.Parse("f", content)
	forOneSet := testing.AllocsPerRun(1, func() { clusterCommands() })
	if all := testing.AllocsPerRun(1, func() { err = errors.Join(err, checkConfig(file)) }); err != nil || all > 100*forOneSet {
		t.Errorf("it took %.0f times the allocations of one set: %v", all/forOneSet, err)
	}
}

func TestTheManualsFilesAreValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/config.md")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		file, err := config.Parse("config.md", example[1])
		if err == nil {
			err = checkConfig(file)
		}
		if err != nil {
			t.Error(err)
		}
	}
}
