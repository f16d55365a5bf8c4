package summary

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"rotator/internal/report"
	"rotator/internal/store/storetest"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func sample(t *testing.T) string {
	data, err := os.ReadFile("testdata/summary-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestASummaryIsTheStoredSample(t *testing.T) {
	made := New("prod.example.com", []report.Lifetime{
		{Credential: "kubernetes-ca", Name: "kubernetes-ca", CreatedAt: noon, ExpiresAt: noon.AddDate(10, 0, 0)},
		{Credential: "kubernetes-ca", Name: "kubernetes-ca key 123", CreatedAt: noon.AddDate(-3, 0, 0), ExpiresAt: noon.AddDate(7, 0, 0)},
		{Credential: "tokens", Name: "tokens", CreatedAt: noon.AddDate(-3, 0, 0)},
		{Credential: "leaf-certs", Name: "leaf-certs", CreatedAt: noon.AddDate(-1, 0, 0), ExpiresAt: noon.AddDate(0, 3, 0), Estimated: true},
		{Credential: "leaf-certs", Name: "API server i-1", ExpiresAt: noon.AddDate(1, 0, 0)},
	}, report.Standing{Condition: report.IsRunning, RotationID: "spring", Rollback: true, Phase: "promote", StartedAt: noon, AdvancedAt: noon}, noon)
	made.RenewedEvery = 60
	read, err := Parse([]byte(sample(t)))
	if err != nil {
		t.Fatal(err)
	}
	for _, summary := range []Summary{made, read} {
		if encoded, _ := json.MarshalIndent(summary, "", "  "); string(encoded)+"\n" != sample(t) {
			t.Errorf("got\n%s", encoded)
		}
	}
}

func TestWhatIsNoSummary(t *testing.T) {
	changed := func(old, with string) string { return strings.ReplaceAll(sample(t), old, with) }
	for want, data := range map[string]string{
		"not the JSON":       "token: s3cr3t",
		"format version 2":   `{"version": 2, "credentials": "s3cr3t"}`,
		"lacks its version":  `{"data": "s3cr3t"}`,
		"names no expiry":    changed("expiresAt", "s3cr3t"),
		"does not know":      changed("running", "s3cr3t"),
		"larger than 64 KiB": sample(t) + strings.Repeat(" ", largest),
	} {
		if _, err := Parse([]byte(data)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOlderPictureNeverReplacesANewerOne(t *testing.T) {
	bucket, urls := &storetest.Memory{}, URLs("s3://state/prod", "s3://other/prod")
	condition := report.IsRunning
	look := func(context.Context) (Summary, error) { return Summary{Rotation: Rotation{Condition: condition}}, nil }
	err := Publish(t.Context(), bucket, urls, func(ctx context.Context) (Summary, error) {
		seen, _ := look(ctx)
		if condition == report.IsFinished {
			return seen, nil
		}
		condition = report.IsFinished // the run ends, and publishes that, while this picture is taken
		return seen, Publish(ctx, bucket, urls, look)
	})
	for _, url := range []string{"s3://state/prod/" + File, "s3://other/prod/" + File} {
		if stored, _ := bucket.Get(t.Context(), url); err != nil || !strings.Contains(string(stored.Data), `"finished"`) {
			t.Errorf("%s holds %s: %v", url, stored.Data, err)
		}
	}
}
