package integration

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/labtest"
	"rotator/internal/words"
)

// workflow is as much of a GitHub Actions workflow as the shipped ones use.
type workflow struct {
	Env  map[string]string
	Jobs map[string]struct {
		Needs       string
		Environment string
		Env         map[string]string
		Steps       []workflowStep
	}
}

type workflowStep struct {
	Uses, Run, If string
	Env           map[string]string
}

func readWorkflow(t *testing.T, name string) workflow {
	t.Helper()
	var parsed workflow
	if err := yaml.Unmarshal([]byte(fileContent(t, "../deploy/github/"+name)), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

// order follows each job to the one that needs it.
func (w workflow) order() []string {
	order := []string{""} // what the first job needs
	for range w.Jobs {
		for name, job := range w.Jobs {
			if job.Needs == order[len(order)-1] {
				order = append(order, name)
			}
		}
	}
	return order[1:]
}

var expression = regexp.MustCompile(`\$\{\{ (.+?) \}\}`)

// expand gives each `${{ a || b }}` its value. As on GitHub, one that has none is empty.
func expand(text string, context map[string]string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string {
		names := strings.Split(expression.FindStringSubmatch(match)[1], " || ")
		return cmp.Or(words.Map(names, func(name string) string { return context[name] })...)
	})
}

// jobResult is a job's log, its summary, and the exit code of the step that failed.
type jobResult struct {
	log, summary string
	exitCode     int
}

// runner simulates a fresh one of GitHub's. The lab's AWS variables stand in for the action that signs in.
type runner struct {
	t          *testing.T
	lab        *labtest.Lab
	context    map[string]string // the value of each `${{ }}`
	repository map[string]string // files that the user has added to .github/rotator, or changed
	cancelWhen func() bool       // nil for never
}

func (w workflow) runJob(t *testing.T, l *labtest.Lab, name string, context map[string]string) jobResult {
	t.Helper()
	return runner{t: t, lab: l, context: context}.run(w, name)
}

func (r runner) run(w workflow, name string) (result jobResult) {
	t := r.t
	t.Helper()
	temp, workspace := t.TempDir(), t.TempDir()
	files := map[string]string{}
	for _, variable := range []string{"GITHUB_PATH", "GITHUB_ENV", "GITHUB_STEP_SUMMARY"} {
		files[variable] = filepath.Join(temp, variable)
		putFile(t, files[variable], "")
	}
	cancelled := false
	for _, step := range w.Jobs[name].Steps {
		if strings.HasPrefix(step.Uses, "actions/checkout@") {
			r.checkOut(filepath.Join(workspace, ".github/rotator"))
		}
		if step.Run == "" || !map[string]bool{"": result.exitCode == 0 && !cancelled, "cancelled()": cancelled}[step.If] {
			continue
		}
		env := map[string]string{
			"RUNNER_TEMP": temp, "GITHUB_JOB": name, "GITHUB_RUN_ID": "7", "GITHUB_SERVER_URL": "https://git.example.com", "GITHUB_REPOSITORY": "ops/infra",
			// The workflow must bring these itself.
			"KOPS_CLUSTER_NAME": "", "KOPS_STATE_STORE": "", "KUBECONFIG": "",
			"PATH": strings.ReplaceAll(fileContent(t, files["GITHUB_PATH"]), "\n", ":") + os.Getenv("PATH"),
		}
		for line := range strings.Lines(fileContent(t, files["GITHUB_ENV"])) {
			if variable, value, _ := strings.Cut(strings.TrimSpace(line), "="); !strings.HasPrefix(variable, "AWS_") {
				env[variable] = value
			}
		}
		for _, more := range []map[string]string{files, w.Env, w.Jobs[name].Env, step.Env} {
			maps.Copy(env, more)
		}
		command := r.lab.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.Run)
		for variable, value := range env {
			command.Env = append(command.Env, variable+"="+expand(value, r.context))
		}
		var output strings.Builder
		command.Dir, command.Stdout, command.Stderr, command.WaitDelay = workspace, &output, &output, 5*time.Second
		cancelled = r.await(command, !cancelled && r.cancelWhen != nil) || cancelled
		result.log, result.exitCode = result.log+output.String(), cmp.Or(result.exitCode, command.ProcessState.ExitCode())
	}
	result.summary = fileContent(t, files["GITHUB_STEP_SUMMARY"])
	return result
}

func (r runner) checkOut(folder string) {
	if err := os.CopyFS(folder, os.DirFS("../deploy/github/rotator")); err != nil {
		r.t.Fatal(err)
	}
	for name, content := range r.repository {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700); err != nil {
			r.t.Fatal(err)
		}
		putFile(r.t, filepath.Join(folder, name), content)
	}
}

// await runs a step. As GitHub's runner does, it cancels one by signals to its first process alone.
func (r runner) await(step *exec.Cmd, mayCancel bool) (cancelled bool) {
	if err := step.Start(); err != nil {
		r.t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = step.Wait() // a cancelled step fails
	}()
	endsWithin := func(limit time.Duration) bool {
		select {
		case <-ended:
			return true
		case <-time.After(limit):
			return false
		}
	}
	for !mayCancel || !r.cancelWhen() {
		if endsWithin(100 * time.Millisecond) {
			return false
		}
	}
	for _, next := range []struct {
		signal   syscall.Signal
		patience time.Duration
	}{{syscall.SIGINT, 7500 * time.Millisecond}, {syscall.SIGTERM, 2500 * time.Millisecond}, {syscall.SIGKILL, time.Minute}} {
		_ = step.Process.Signal(next.signal) // it may have ended by now
		if endsWithin(next.patience) {
			break
		}
	}
	return true
}
