package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"rotator/internal/cli/config"
)

const shipped = "../../deploy/github"

// runStep runs a script of the shipped workflows with a stand-in for rotator, which notes its arguments and exits with $CODE.
func runStep(t *testing.T, script string, env ...string) (args []string, log string, exitCode int) {
	t.Helper()
	work := t.TempDir()
	if err := os.CopyFS(filepath.Join(work, ".github/rotator"), os.DirFS(shipped+"/rotator")); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(work, "rotator"), []byte("#!/bin/sh\nprintf '%s\\n' \"$@\" >args; echo progress >&2; exit ${CODE:-0}\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	step := exec.Command("bash", "-eo", "pipefail", "-c", script)
	step.Dir = work
	step.Env = append(env, "PATH="+work+":"+os.Getenv("PATH"), "RUNNER_TEMP="+work, "GITHUB_STEP_SUMMARY=summary", "KOPS_CLUSTER_NAME=a.example.com")
	output, err := step.CombinedOutput()
	if step.ProcessState == nil {
		t.Fatal(err)
	}
	if noted, err := os.ReadFile(filepath.Join(work, "args")); err == nil {
		args = strings.Split(strings.TrimSpace(string(noted)), "\n")
	}
	return args, string(output), step.ProcessState.ExitCode()
}

func TestEveryFlagInTheWorkflowsExists(t *testing.T) {
	files, _ := filepath.Glob(shipped + "/*.yml")
	for _, file := range files {
		var workflow struct {
			Jobs map[string]struct{ Steps []struct{ Run string } }
		}
		content, err := os.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(content, &workflow)
		}
		if err != nil {
			t.Fatal(err)
		}
		var scripts []string
		for _, job := range workflow.Jobs {
			for _, step := range job.Steps {
				if strings.Contains(step.Run, "/run.sh") && !slices.Contains(scripts, step.Run) {
					scripts = append(scripts, step.Run)
				}
			}
		}
		if len(scripts) == 0 {
			t.Errorf("%s never runs rotator", file)
		}
		for _, script := range scripts {
			args, log, _ := runStep(t, script, "ID=spring", "APPROVAL=0123456789ab-0123456789ab-0123456789ab", "REASON=an audit", "ONLY=tokens", "HOOK=sh hook.sh", "PHASE=stage")
			if command, err := parse(t, args...); err != nil || !command.HasParent() || command.Flags().NArg() > 0 {
				t.Errorf("%s runs %q: %v\n%s", file, args, err, log)
			}
		}
	}
	if len(files) < 4 {
		t.Errorf("the workflows are %q", files)
	}
}

func TestTheWorkflowsSamplesAreValid(t *testing.T) {
	content, err := os.ReadFile(shipped + "/rotator/config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	withEntries := regexp.MustCompile(`(?m)^# (clusters:|  )`).ReplaceAll(content, []byte("$1"))
	file, err := config.Parse("config.yaml", withEntries)
	if err == nil {
		err = checkConfig(file)
	}
	if err != nil || len(file.Clusters) == 0 {
		t.Errorf("with %d entries: %v", len(file.Clusters), err)
	}

	args, log, _ := runStep(t, `ln -s /bin/true gh; sh .github/rotator/hook.sh`, "ROTATOR_EVENT=phase-finished", "GH_TOKEN=none", "ROTATOR_CLUSTER=a.example.com")
	if command, err := parse(t, args...); err != nil || command.Name() != "kubeconfig" {
		t.Errorf("the hook runs %q: %v\n%s", args, err, log)
	}
}

func TestTheInputsTakeTheirOwnFlagsAndNoOther(t *testing.T) {
	const step = "exec bash .github/rotator/run.sh rotate"
	rotate, _ := parse(t, "rotate")
	for input, section := range map[string]string{"PACE": "Pace", "OVERRIDES": "Overrides"} {
		var own []string
		rotate.Flags().VisitAll(func(flag *pflag.Flag) {
			if strings.HasPrefix(strings.Join(flag.Annotations[sectionKey], ""), section) {
				own = append(own, "--"+flag.Name+"=a/b,c/*")
			} else if args, log, code := runStep(t, step, input+"="+flag.Name+"=x"); args != nil || code != 2 || !strings.Contains(log, "cannot hold "+flag.Name) {
				t.Errorf("%s=%s ran %q, and exited with %d: %s", input, flag.Name, args, code, log)
			}
		})
		for _, typed := range []string{strings.Join(own, " "), " " + strings.ReplaceAll(strings.Join(own, " \r\n"), "--", "")} {
			if args, log, _ := runStep(t, step, input+"="+typed); len(own) == 0 || len(args) < len(own) || !slices.Equal(args[len(args)-len(own):], own) {
				t.Errorf("%s=%q ran %q; see the lists in run.sh: %s", input, typed, args, log)
			}
		}
	}
}

func TestAStepEndsAsRotatorDoes(t *testing.T) {
	for env, want := range map[string]int{"CODE=0": 0, "CODE=3": 3, "CODE=5": 5, "CODE=5 PAUSE_IS_FINE=true": 0, "CODE=1 PAUSE_IS_FINE=true": 1} {
		if _, log, code := runStep(t, "exec bash .github/rotator/run.sh rotate", strings.Fields(env)...); code != want || !strings.Contains(log, "progress") {
			t.Errorf("%s: exit code %d, and the log %q", env, code, log)
		}
	}
}
