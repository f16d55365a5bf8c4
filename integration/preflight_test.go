package integration

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
)

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	intact := storeFiles(t, l)
	write := func(name string, data []byte) {
		if err := l.Store.Write(t.Context(), name, data); err != nil {
			t.Fatal(err)
		}
	}
	// Each edit starts from the intact file, and so undoes the one before.
	replace := func(name, old, with string) {
		if !bytes.Contains(intact[name], []byte(old)) {
			t.Fatalf("%s lacks %q", name, old)
		}
		write(name, bytes.Replace(intact[name], []byte(old), []byte(with), 1))
	}
	refused := func(code int, args string, texts ...string) {
		t.Helper()
		before := storeFiles(t, l)
		result := expectExit(t, l, code, args, append(texts, "hint:")...)
		if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) {
			t.Fatalf("rotator %s changed the store", args)
		}
		if err := leakIn(map[string]string{args: result.Stdout + result.Stderr}, []string{pemKeyMark, base64PEMMark}); err != nil {
			t.Error(err)
		}
	}

	refused(exitUsage, "rotate --yes --only kubernetes-cs", "did you mean kubernetes-ca")
	refused(exitUsage, "rotate --yes --only tokens --except Tokens", "nothing to rotate")
	refused(exitUsage, "rotate --yes --phase masters", "unknown graceful phase")
	refused(exitUsage, "rotate --yes --name other.k8s.local", "no cluster named", "lab.k8s.local")
	refused(exitUsage, "rotate --yes --state s3://no-such-bucket/", "no such bucket")
	refused(exitUsage, "rotate --yes --context production", "no context")
	refused(exitRefused, "rotate --yes --phase promote", "stage is not done")
	refused(exitRefused, "rotate --yes --plan-id 000000000000", "not the reviewed")
	refused(exitRefused, "rotate --yes --kops /nonexistent", "cannot run kops")
	refused(exitRefused, "rollback --yes", "no such rotation")

	suspension := []string{"Launch"}
	group := new("control-plane-us-east-1a.masters." + lab.ClusterName)
	must(l.AWS.AutoScaling.SuspendProcesses(t.Context(), &autoscaling.SuspendProcessesInput{AutoScalingGroupName: group, ScalingProcesses: suspension}))(t)
	refused(exitRefused, "rotate --yes --strategy emergency", "has suspended Launch")
	must(l.AWS.AutoScaling.ResumeProcesses(t.Context(), &autoscaling.ResumeProcessesInput{AutoScalingGroupName: group, ScalingProcesses: suspension}))(t)

	// Three faults at once are all reported.
	const keyset = "pki/private/etcd-clients-ca/keyset.yaml"
	replace(keyset, "privateMaterial: ", "privateMaterial: [")
	write("kops-version.txt", []byte("1.29.0"))
	l.CrashControlPlane()
	refused(exitRefused, "rotate --yes", keyset, "last updated by 1.29.0", "cannot reach the Kubernetes API")
	if result := expectExit(t, l, exitRefused, "rotate"); !strings.Contains(result.Stdout, "distrust") {
		t.Errorf("a refused dry run printed no plan:\n%s", result.Stdout)
	}
	write(keyset, intact[keyset])
	write("kops-version.txt", intact["kops-version.txt"])

	replace("config", "cloudProvider: aws", "cloudProvider: gce")
	refused(exitRefused, "rotate --yes", "only on AWS")

	replace("config", "\nspec:\n", "\nspec:\n  sshKeyName: edited\n")
	refused(exitRefused, "rotate --yes --strategy emergency", "changes pending", "--apply-pending-changes")
	expectExit(t, l, exitDone, "rotate --yes --strategy emergency --apply-pending-changes --until regenerate")

	write(checkpointFile, []byte(`{"version": 99}`))
	refused(exitRefused, "rotate --yes", "format version 99")
	write(checkpointFile, []byte(`{"version": 1, "id`))
	refused(exitRefused, "rotate --yes", "is damaged")
}
