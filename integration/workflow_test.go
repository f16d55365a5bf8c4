package integration

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

func TestWorkflowAsksBeforeEachRiskyPhase(t *testing.T) {
	rotate := readWorkflow(t, "rotate.yml")
	var jobs []string
	for _, name := range rotate.order() {
		jobs = append(jobs, name+" in "+rotate.Jobs[name].Environment)
	}
	want := []string{
		"plan in rotation", "stage in rotation",
		"promote in rotation-approval", "reissue in rotation-approval", "distrust in rotation-approval",
		"verify in rotation",
	}
	if !slices.Equal(jobs, want) {
		t.Errorf("the jobs are %q, want %q", jobs, want)
	}
}

// The jobs take turns at running first with the released binary and with the installed one.
func TestWorkflowRotatesWithEveryJobRunTwice(t *testing.T) {
	t.Parallel()
	kops := labtest.Binary(t, "lab") // the stand-in, once the workflow has named it kops
	archives := []string{releaseArchive(t), installedArchive(t)}
	l := labtest.Start(t, labtest.Options{Masters: 1, Nodes: 1})
	events := tempFile(t, "")
	context := map[string]string{
		"inputs.id": "spring", "matrix.cluster": lab.ClusterName, "vars.KOPS_CLUSTER_NAME": lab.ClusterName, "vars.KOPS_STATE_STORE": lab.StateStore + "/",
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

	run(readWorkflow(t, "inspect.yml"), "inspect", 0, exitDone)
	before := printedJSON[report.Inspection](t, l, exitRefused, "inspect", "--fail-within", "20y")
	printedJSON[report.Status](t, l, exitDone, "status")
	plan := printedJSON[report.Plan](t, l, exitDone, "rotate", "--id", "spring")
	if summary := run(rotate, "plan", 0, exitDone).summary; plan.PlanID == "" || !strings.Contains(summary, plan.Approval.ID) {
		t.Fatalf("plan %q is not in the summary:\n%s", plan.PlanID, summary)
	}
	context["inputs.approval"], context["inputs.only"] = plan.Approval.ID, "Service-Account"
	run(rotate, "stage", 0, exitRefused) // not what was reviewed
	context["inputs.only"] = ""

	// No master is replaced this soon, so the stage job has to resume.
	expectExit(t, l, exitPaused, "rotate --id spring --timeout 2s --yes")

	var record string
	for turn, job := range rotate.order() {
		run(rotate, job, turn, exitDone)
		replaced := l.Report().Replaced
		record = run(rotate, job, turn+1, exitDone).summary
		if again := l.Report().Replaced; again != replaced {
			t.Errorf("running %s again went from %+v replaced to %+v", job, replaced, again)
		}
	}

	expectNoRefusals(t, l, labreport.Replaced{Masters: 3, Nodes: 1})
	checkAuditRecord(t, l, record)
	checkHookEvents(t, fileContent(t, events))
	printedJSON[report.Status](t, l, exitDone, "status")
	printedJSON[report.Proof](t, l, exitDone, "verify")
	checkInspections(t, before, printedJSON[report.Inspection](t, l, exitDone, "inspect", "--max-age", "1d"))
	checkKubeconfig(t, l)
}

func checkAuditRecord(t *testing.T, l *labtest.Lab, record string) {
	t.Helper()
	wanted := []string{"finished", "```mermaid", "GitHub Actions job distrust", "### Proof"}
	for _, instance := range l.Report().Instances {
		if !instance.Terminated.IsZero() {
			wanted = append(wanted, instance.ID)
		}
	}
	for _, text := range wanted {
		if !strings.Contains(record, text) {
			t.Errorf("no %q in the audit record:\n%s", text, record)
		}
	}
}

// checkHookEvents allows an event to be repeated.
func checkHookEvents(t *testing.T, events string) {
	t.Helper()
	heard := slices.Compact(strings.Split(strings.TrimSpace(events), "\n"))
	want := []string{
		"phase-finished stage", "phase-finished promote", "tokens-reissued reissue samples/legacy-token",
		"phase-finished reissue", "phase-finished distrust", "phase-finished verify",
	}
	if !slices.Equal(heard, want) {
		t.Errorf("the hook heard %q, want %q", heard, want)
	}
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
	if old := keys(before, "signing"); len(old) < labKeysets || !maps.Equal(old, keys(after, "distrusted")) {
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
	kubeconfig := tempFile(t, l.MustRun("rotator", "kubeconfig"))
	nodes := l.MustRun("kubectl", "--kubeconfig", kubeconfig, "get", "nodes")
	if ready := regexp.MustCompile(`\sReady\s`).FindAllString(nodes, -1); len(ready) != 2 {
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
