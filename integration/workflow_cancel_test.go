package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/internal/report"
)

func TestWorkflowIsCancelledInAnUpdateAndRolledBack(t *testing.T) {
	t.Parallel()
	kops, archive := labtest.Binary(t, "lab"), filepath.Join(t.TempDir(), "rotator.tar.gz")
	runTool(t, filepath.Dir(labtest.Binary(t, "rotator")), nil, "tar", "--use-compress-program", "gzip --fast", "-cf", archive, "rotator")
	l := labtest.Start(t, labtest.Options{Masters: 1, Nodes: 1})
	updates := tempFile(t, "")
	r := runner{t: t, lab: l, context: map[string]string{
		"inputs.cluster": lab.ClusterName, "inputs.id": "spring", "inputs.only": "service-account", "inputs.pace": "max-surge=100%",
		"matrix.cluster": lab.ClusterName, "inputs.reason": "an audit",
		"vars.KOPS_CLUSTER_NAME": "another.example.com", "vars.KOPS_STATE_STORE": "s3://another", "vars.KOPS_URL": "file:///another",
		"vars.ROTATOR_URL": "file://" + archive, "vars.ROTATOR_SHA256": fileSHA256(t, archive),
		"vars.ROTATOR_KUBECONFIG": fileContent(t, l.Dir.Kubeconfig()),
	}, repository: map[string]string{
		"clusters/" + lab.ClusterName + ".env": fmt.Sprintf("KOPS_STATE_STORE=%s\r\nKOPS_URL=file://%s\r\nKOPS_SHA256=%s\r\n", lab.StateStore, kops, fileSHA256(t, kops)),
		// The update outlasts the 10 s that a cancelled step is given.
		"config.yaml": fmt.Sprintf("defaults: {commands: {rotate: {max-age: 1y, apply-command: 'echo begun >>%s; sleep 11; kops update cluster --yes && echo ended >>%[1]s'}}}", updates),
	}}

	if night := r.run(readWorkflow(t, "nightly.yml"), "rotate"); night.exitCode != exitDone || statusOf(t, l).State != report.NeverRotated {
		t.Fatalf("with nothing due the night ended with %d\n%s", night.exitCode, night.log)
	}

	r.context["inputs.approval"] = printedJSON[report.Plan](t, l, exitDone, "rotate", "--id", "spring", "--only", "service-account", "--max-surge", "100%").Approval.ID
	r.context["inputs.overrides"] = "force-pods=shop/db"
	if result := r.run(readWorkflow(t, "rotate.yml"), "stage"); result.exitCode != exitRefused || !strings.Contains(result.log, "overrides differ") {
		t.Fatalf("with an override that nobody approved the job exited with %d\n%s", result.exitCode, result.log)
	}
	r.context["inputs.overrides"] = ""
	r.cancelWhen = func() bool { return fileContent(t, updates) != "" }
	cancelled := r.run(readWorkflow(t, "rotate.yml"), "stage")
	if got := fileContent(t, updates); got != "begun\nended\n" || cancelled.exitCode != exitInterrupted {
		t.Fatalf("the update wrote %q, and the job exited with %d\n%s", got, cancelled.exitCode, cancelled.log)
	}
	if status := statusOf(t, l); status.State != report.Stopped || status.LeaseHolder != "" {
		t.Fatalf("after the job the rotation is %s, and held by %q\n%s", status.State, status.LeaseHolder, cancelled.log)
	}

	r.cancelWhen, r.context["inputs.approval"] = nil, ""
	rollback := readWorkflow(t, "rollback.yml")
	id := printedJSON[report.Plan](t, l, exitDone, "rollback", "--max-surge", "100%").Approval.ID
	if plan := r.run(rollback, "plan"); id == "" || !strings.Contains(plan.summary, id) {
		t.Fatalf("%q is not in the summary:\n%s%s", id, plan.log, plan.summary)
	}
	r.context["inputs.approval"] = id
	if result := r.run(rollback, "rollback"); result.exitCode != exitDone {
		t.Fatalf("the rollback exited with %d\n%s", result.exitCode, result.log)
	}
	if status := statusOf(t, l); status.State != report.RolledBack {
		t.Errorf("after the rollback the rotation is %s", status.State)
	}
}
