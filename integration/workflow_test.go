package integration

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/internal/report"
)

func TestWorkflowAsksBeforeEachRiskyPhase(t *testing.T) {
	rotate := readWorkflow(t, "rotate.yml")
	var jobs []string
	for _, name := range rotate.order() {
		jobs = append(jobs, name+strings.TrimPrefix(rotate.Jobs[name].Environment, "rotation"))
	}
	if got, want := strings.Join(jobs, " "), "plan stage promote-approval reissue-approval distrust-approval verify"; got != want {
		t.Errorf("the jobs are %q, want %q", got, want)
	}
}

// The jobs take turns at running first with the released binary and with the installed one.
func TestWorkflowRotatesWithEveryJobRunTwice(t *testing.T) {
	kops := labtest.Binary(t, "lab") // the stand-in, once the workflow has named it kops
	archives := []string{releaseArchive(t), installedArchive(t)}
	l := labtest.Start(t, labtest.Options{Masters: 1, Nodes: 1})
	events := filepath.Join(t.TempDir(), "events")
	putFile(t, events, "")
	context := map[string]string{
		"inputs.id": "spring", "vars.KOPS_CLUSTER_NAME": lab.ClusterName, "vars.KOPS_STATE_STORE": lab.StateStore + "/",
		"vars.KOPS_URL": "file://" + kops, "vars.KOPS_SHA256": fileSHA256(t, kops),
		"vars.ROTATOR_KUBECONFIG": fileContent(t, l.Dir.Kubeconfig()),
		"vars.ROTATOR_HOOK":       `echo $ROTATOR_EVENT $ROTATOR_PHASE $ROTATOR_TOKEN_SECRETS >> ` + events,
	}
	rotate := readWorkflow(t, "rotate.yml")
	run := func(w workflow, job string, turn, wantCode int) jobResult {
		t.Helper()
		archive := archives[turn%len(archives)]
		context["vars.ROTATOR_URL"], context["vars.ROTATOR_SHA256"] = "file://"+archive, fileSHA256(t, archive)
		result := w.runJob(t, l, job, context)
		if result.exitCode != wantCode {
			t.Fatalf("%s exited with %d, want %d\n%s%s", job, result.exitCode, wantCode, result.log, result.summary)
		}
		return result
	}

	run(readWorkflow(t, "inspect.yml"), "inspect", 0, 0)
	before := printedJSON[report.Inspection](t, l, 3, "inspect", "--fail-within", "20y")
	printedJSON[report.Status](t, l, 0, "status")
	plan := printedJSON[report.Plan](t, l, 0, "rotate", "--id", "spring")
	if summary := run(rotate, "plan", 0, 0).summary; plan.PlanID == "" || !strings.Contains(summary, plan.PlanID) {
		t.Fatalf("plan %q is not in the summary:\n%s", plan.PlanID, summary)
	}
	context["inputs.plan-id"], context["inputs.only"] = plan.PlanID, "Service-Account"
	run(rotate, "stage", 0, 3) // not what was reviewed
	context["inputs.only"] = ""

	// No master is replaced this soon, so the stage job has to resume.
	if paused := l.Run("rotator", "rotate", "--id", "spring", "--timeout", "2s", "--yes"); paused.ExitCode != 5 {
		t.Fatalf("--timeout ended with %d\n%s", paused.ExitCode, paused.Stderr)
	}

	var record string
	for turn, job := range rotate.order() {
		run(rotate, job, turn, 0)
		replaced := l.Report().Replaced
		record = run(rotate, job, turn+1, 0).summary
		if again := l.Report().Replaced; again != replaced {
			t.Errorf("running %s again went from %+v replaced to %+v", job, replaced, again)
		}
	}

	counts := l.Report()
	if counts.AuthFailures != 0 || counts.Replaced.Masters != 3 || counts.Replaced.Nodes != 2 {
		t.Errorf("%d auth failures, and %+v replaced", counts.AuthFailures, counts.Replaced)
	}
	for _, instance := range counts.Instances {
		if !instance.Terminated.IsZero() && !strings.Contains(record, instance.ID) {
			t.Errorf("the audit record lacks %s", instance.ID)
		}
	}
	for _, want := range []string{"finished", "```mermaid", "GitHub Actions job distrust", "### Proof"} {
		if !strings.Contains(record, want) {
			t.Errorf("no %q in the audit record:\n%s", want, record)
		}
	}
	heard := slices.Compact(strings.Split(strings.TrimSpace(fileContent(t, events)), "\n"))
	if want := []string{
		"phase-finished stage", "phase-finished promote", "tokens-reissued reissue samples/legacy-token",
		"phase-finished reissue", "phase-finished distrust", "phase-finished verify",
	}; !slices.Equal(heard, want) {
		t.Errorf("the hook heard %q, want %q", heard, want)
	}

	printedJSON[report.Status](t, l, 0, "status")
	printedJSON[report.Proof](t, l, 0, "verify")
	checkInspections(t, before, printedJSON[report.Inspection](t, l, 0, "inspect", "--max-age", "1d"))
	checkKubeconfig(t, l)
}

func checkInspections(t *testing.T, before, after report.Inspection) {
	t.Helper()
	keys := func(inspection report.Inspection, state string) map[string]string {
		ids := map[string]string{}
		for _, credential := range inspection.Credentials {
			if credential.State == state && credential.Rotatable {
				ids[credential.Name] = credential.KeyID
			}
		}
		return ids
	}
	if old := keys(before, "signing"); len(old) < 8 || !maps.Equal(old, keys(after, "distrusted")) {
		t.Errorf("%v signed before, and %v are distrusted after", old, keys(after, "distrusted"))
	}
	if got := slices.Sorted(maps.Keys(keys(after, "in-use"))); !slices.Equal(got, []string{"encryption-key", "leaf-certs", "tokens"}) {
		t.Errorf("the credentials without keys are %v", got)
	}
	for _, inspection := range []report.Inspection{before, after} {
		if len(inspection.Servers) != 1 || inspection.Servers[0].SignerID != keys(inspection, "signing")["kubernetes-ca"] {
			t.Errorf("the servers are %+v", inspection.Servers)
		}
	}
}

func checkKubeconfig(t *testing.T, l *labtest.Lab) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	putFile(t, path, l.MustRun("rotator", "kubeconfig"))
	if nodes := l.MustRun("kubectl", "--kubeconfig", path, "get", "nodes"); len(regexp.MustCompile(`\sReady\s`).FindAllString(nodes, -1)) != 2 {
		t.Errorf("the new kubeconfig shows\n%s", nodes)
	}
	if l.Run("kubectl", "get", "nodes").ExitCode == 0 {
		t.Error("the kubeconfig from before the rotation still works")
	}
}

// printedJSON runs rotator, and holds the document that it prints against the published schema.
func printedJSON[D report.Document](t *testing.T, l *labtest.Lab, wantCode int, args ...string) (document D) {
	t.Helper()
	result := l.Run("rotator", append(args, "-o", "json")...)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(result.Stdout))
	if result.ExitCode != wantCode || err != nil {
		t.Fatalf("%v exited with %d, want %d (%v)\n%s%s", args, result.ExitCode, wantCode, err, result.Stdout, result.Stderr)
	}
	if err := jsonschema.NewCompiler().MustCompile("../docs/report.v1.schema.json").Validate(value); err != nil {
		t.Errorf("%v: %v", args, err)
	}
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil {
		t.Fatal(err)
	}
	return document
}
