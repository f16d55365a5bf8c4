package integration

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/state"
)

const summaryFile = "backups/rotator/summary.json"

// under holds rotator to shipped policies.
func under(t *testing.T, l *labtest.Lab, policies ...string) meddling {
	return shippedPolicy(t, policies...).enforced(func(bucket, key string) bool {
		_, err := l.AWS.S3.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
		return err == nil
	})
}

// expectAFleetWithoutKeys is for a cluster that was never rotated.
func expectAFleetWithoutKeys(t *testing.T, l *labtest.Lab) {
	reader := under(t, l, "fleet.json")
	expectThrough(t, l, reader, exitFailed, "inspect", "AccessDenied")
	if err := state.Open(l.AWS.S3, lab.StateStore+"/no-cluster").Write(t.Context(), "notes", nil); err != nil {
		t.Fatal(err)
	}
	expectThrough(t, l, reader, exitFailed, "fleet", "Fleet of 1 cluster", lab.ClusterName+": it has no summary")

	expectThrough(t, l, under(t, l, "read.json"), exitFailed, "inspect --publish", "Next expiry: leaf-certs", "the summary was not published", "allow s3:PutObject")
	expectThrough(t, l, under(t, l, "read.json", "publish.json"), exitRefused, "inspect --publish --fail-within 500d")
	summary := string(must(l.Store.Read(t.Context(), summaryFile))(t))
	if err := leakIn(map[string]string{summaryFile: summary}, secretMaterial(t, l)); err != nil {
		t.Error(err)
	}

	expectThrough(t, l, reader, exitDone, "fleet --fail-within 90d --max-age 30d", "Fleet of 1 cluster", "s old none")
	expectThrough(t, l, reader, exitRefused, "fleet --fail-within 500d -o markdown", "leaf-certs expires on")
	expectThrough(t, l, reader, exitFailed, "fleet -o prometheus --state s3://not-ours --state "+lab.StateStore,
		`rotator_store_readable{store="s3://not-ours"} 0`, `rotator_credential_expiry_timestamp_seconds{cluster="`+lab.ClusterName+`",credential="kubernetes-ca"`)
}
