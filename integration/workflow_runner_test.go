package integration

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/labtest"
)

// workflow is as much of a GitHub Actions workflow as the shipped ones use.
type workflow struct {
	Env  map[string]string
	Jobs map[string]struct {
		Needs       string
		Environment string
		Env         map[string]string
		Steps       []struct {
			Name, Run string
			Env       map[string]string
		}
	}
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

var expression = regexp.MustCompile(`\$\{\{ (\S+) \}\}`)

// expand gives each `${{ }}` its value. As on GitHub, one that has none is empty.
func expand(text string, context map[string]string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string {
		return context[expression.FindStringSubmatch(match)[1]]
	})
}

// jobResult is a job's log, its summary, and the exit code of its last step.
type jobResult struct {
	log, summary string
	exitCode     int
}

// runJob simulates a fresh runner: it runs the job's scripts, with context giving each
// `${{ }}` its value. The lab's AWS variables stand in for the action that signs in.
func (w workflow) runJob(t *testing.T, l *labtest.Lab, name string, context map[string]string) jobResult {
	t.Helper()
	temp := t.TempDir()
	files := map[string]string{}
	for _, variable := range []string{"GITHUB_PATH", "GITHUB_ENV", "GITHUB_STEP_SUMMARY"} {
		files[variable] = filepath.Join(temp, variable)
		putFile(t, files[variable], "")
	}
	var result jobResult
	for _, step := range w.Jobs[name].Steps {
		if step.Run == "" || result.exitCode != 0 {
			continue
		}
		env := map[string]string{
			"RUNNER_TEMP": temp, "GITHUB_JOB": name, "GITHUB_RUN_ID": "7", "GITHUB_SERVER_URL": "https://git.example.com", "GITHUB_REPOSITORY": "ops/infra",
			// The workflow must bring these itself.
			"KOPS_CLUSTER_NAME": "", "KOPS_STATE_STORE": "", "KUBECONFIG": "",
			"PATH": strings.ReplaceAll(fileContent(t, files["GITHUB_PATH"]), "\n", ":") + os.Getenv("PATH"),
		}
		for _, more := range []map[string]string{files, w.Env, w.Jobs[name].Env, step.Env} {
			maps.Copy(env, more)
		}
		command := l.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.Run)
		for variable, value := range env {
			command.Env = append(command.Env, variable+"="+expand(value, context))
		}
		command.Env = append(command.Env, strings.Fields(fileContent(t, files["GITHUB_ENV"]))...)
		output, err := command.CombinedOutput()
		if command.ProcessState == nil {
			t.Fatal(err)
		}
		result.log, result.exitCode = result.log+string(output), command.ProcessState.ExitCode()
	}
	result.summary = fileContent(t, files["GITHUB_STEP_SUMMARY"])
	return result
}
