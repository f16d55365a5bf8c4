package integration

import (
	"bytes"
	"maps"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
)

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	sound := storeFiles(t, l)
	write := func(name string, data []byte) {
		if err := l.Store.Write(t.Context(), name, data); err != nil {
			t.Fatal(err)
		}
	}
	replace := func(name, old, with string) {
		if !bytes.Contains(sound[name], []byte(old)) {
			t.Fatalf("%s lacks %q", name, old)
		}
		write(name, bytes.Replace(sound[name], []byte(old), []byte(with), 1))
	}
	refused := func(code int, args string, texts ...string) {
		t.Helper()
		before := storeFiles(t, l)
		result := expectExit(t, l, code, args, append(texts, "hint:")...)
		if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) {
			t.Fatalf("rotator %s changed the store", args)
		}
		if err := leakIn(map[string]string{args: result.Stdout + result.Stderr}, []string{"PRIVATE KEY", "LS0tLS1CRUdJTi"}); err != nil {
			t.Error(err)
		}
	}

	refused(2, "rotate --yes --only kubernetes-cs", "did you mean kubernetes-ca")
	refused(2, "rotate --yes --only tokens --except Tokens", "nothing to rotate")
	refused(2, "rotate --yes --phase masters", "unknown graceful phase")
	refused(2, "rotate --yes --name other.k8s.local", "no cluster named", "lab.k8s.local")
	refused(2, "rotate --yes --state s3://no-such-bucket/", "no such bucket")
	refused(2, "rotate --yes --context production", "no context")
	refused(3, "rotate --yes --phase promote", "stage is not done")
	refused(3, "rotate --yes --plan-id 000000000000", "not the reviewed")
	refused(3, "rotate --yes --kops /nonexistent", "cannot run kops")
	refused(3, "rollback --yes", "no such rotation")

	suspension := []string{"Launch"}
	group := new("control-plane-us-east-1a.masters." + lab.ClusterName)
	must(l.AWS.AutoScaling.SuspendProcesses(t.Context(), &autoscaling.SuspendProcessesInput{AutoScalingGroupName: group, ScalingProcesses: suspension}))(t)
	refused(3, "rotate --yes --strategy emergency", "has suspended Launch")
	must(l.AWS.AutoScaling.ResumeProcesses(t.Context(), &autoscaling.ResumeProcessesInput{AutoScalingGroupName: group, ScalingProcesses: suspension}))(t)

	const keyset = "pki/private/etcd-clients-ca/keyset.yaml"
	replace(keyset, "privateMaterial: ", "privateMaterial: [")
	write("kops-version.txt", []byte("1.29.0"))
	l.CrashControlPlane()
	refused(3, "rotate --yes", keyset, "last updated by 1.29.0", "cannot reach the Kubernetes API")
	if result := expectExit(t, l, 3, "rotate"); !bytes.Contains([]byte(result.Stdout), []byte("distrust")) {
		t.Errorf("a refused dry run printed no plan:\n%s", result.Stdout)
	}
	write(keyset, sound[keyset])
	write("kops-version.txt", sound["kops-version.txt"])

	replace("config", "cloudProvider: aws", "cloudProvider: gce")
	refused(3, "rotate --yes", "only on AWS")

	replace("config", "\nspec:\n", "\nspec:\n  sshKeyName: edited\n")
	refused(3, "rotate --yes --strategy emergency", "changes pending", "--apply-pending-changes")
	expectExit(t, l, 0, "rotate --yes --strategy emergency --apply-pending-changes --until regenerate")

	write("backups/rotator/checkpoint.json", []byte(`{"version": 99}`))
	refused(3, "rotate --yes", "format version 99")
	write("backups/rotator/checkpoint.json", []byte(`{"version": 1, "id`))
	refused(3, "rotate --yes", "is damaged")
}
