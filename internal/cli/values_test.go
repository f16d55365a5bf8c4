package cli

import (
	"testing"
	"time"

	"rotator/internal/text"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "1h 30min": 90 * time.Minute, "1.5H": 90 * time.Minute,
		"90d": 90 * text.Day, "90 Days": 90 * text.Day, "2w": 14 * text.Day, "1y": text.Year,
	} {
		if got, err := parseDuration(typed); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", typed, got, err, want)
		}
	}
	for _, typed := range []string{"90", "d", "-5m", "1,5h", "1h30", "3mo", "6 months", "1e3s", "1:30", "300y", "9 s econds"} {
		if got, err := parseDuration(typed); err == nil {
			t.Errorf("%q was read as %v", typed, got)
		}
	}
}

func TestBudgets(t *testing.T) {
	for typed, want := range map[string]string{
		"0": "0", "3": "3", "010": "10", "20%": "20%", "20 %": "20%", "100%": "100%",
		"101%": "", "-1": "", "0.2": "", "2.5%": "", "%": "", "4294967297": "",
	} {
		if got, err := parseBudget(typed); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q is %v, %v; want %q", typed, got.String(), err, want)
		}
	}
}

func TestServiceAccounts(t *testing.T) {
	for typed, want := range map[string]string{
		"shop/api": "shop api", "system:serviceaccount:shop:api": "shop api", "api": " ", "shop/": " ", "a/b/c": " ",
	} {
		if got, err := parseServiceAccount(typed); got.Namespace+" "+got.Name != want || (err != nil) != (want == " ") {
			t.Errorf("%q is %v, %v", typed, got, err)
		}
	}
}

func TestWhoNamesTheCIJob(t *testing.T) {
	for _, job := range ciJobs {
		t.Setenv(job.marker, "")
	}
	person := who()
	for name, value := range map[string]string{
		"GITHUB_RUN_ID": "7", "GITHUB_JOB": "promote", "GITHUB_SERVER_URL": "https://git.example.com", "GITHUB_REPOSITORY": "ops/infra", "GITHUB_ACTOR": "someone",
	} {
		t.Setenv(name, value)
	}
	if got, want := who(), person+" (GitHub Actions job promote of https://git.example.com/ops/infra/actions/runs/7, started by someone)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
