package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/summary"
	"rotator/internal/text"
)

// buckets hangs on any URL with "slow" in it, and fails on any with "broken".
type buckets map[string]store.Object

func trouble(ctx context.Context, url string) error {
	if strings.Contains(url, "slow") {
		<-ctx.Done()
	}
	if strings.Contains(url, "broken") {
		return errors.New("it is broken")
	}
	return ctx.Err()
}

func (b buckets) Get(ctx context.Context, url string) (store.Object, error) {
	object, found := b[url]
	if err := trouble(ctx, url); err != nil {
		return object, err
	} else if !found {
		return object, store.ErrNotFound
	}
	object.ReadAt = time.Now()
	return object, nil
}

func (b buckets) Beginning(ctx context.Context, prefix string) (urls []string, err error) {
	for url := range b {
		if rest, begins := strings.CutPrefix(url, prefix); begins {
			urls = append(urls, prefix+strings.SplitAfter(rest, "/")[0])
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls), trouble(ctx, prefix)
}

// add stores a cluster that is well, but for the edit.
func (b buckets) add(cluster string, edit func(*summary.Summary)) buckets {
	now := time.Now()
	s := summary.New(cluster, []report.Lifetime{{Credential: "kubernetes-ca", CreatedAt: now.Add(-100 * text.Day), ExpiresAt: now.Add(100 * text.Day)}},
		report.Standing{Condition: report.IsFinished, RotationID: "spring", StartedAt: now, AdvancedAt: now, FinishedAt: now}, now)
	if edit != nil {
		edit(&s)
	}
	data, _ := json.Marshal(s)
	b["s3://a/"+cluster+"/config"], b["s3://a/"+cluster+"/"+summary.File] = store.Object{}, store.Object{Data: data, ModifiedAt: now}
	return b
}

func (b buckets) read(t *testing.T, limits Limits, stores ...string) (report.Fleet, error) {
	return limits.Judge(Reader{Store: b, Patience: 10 * time.Second}.Read(t.Context(), stores), time.Now())
}

func TestWhatCannotBeReadIsARowAndHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := buckets{"s3://a/new/config": {}, "s3://a/logs/today": {}, "s3://a/README": {}}
		b.add("broken", nil).add("slow", nil).add("well", nil).add("copied", func(s *summary.Summary) { s.Cluster = "well" }).add("later", func(s *summary.Summary) { s.Version++ })
		began := time.Now()
		fleet, err := b.read(t, Limits{StaleAfter: text.Day}, "s3://slow", "s3://a", "s3://broken", "s3://empty")
		if fault.KindOf(err) != fault.Failed || time.Since(began) != 10*time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		want := []string{
			"s3://slow  unreadable the store gave no answer within 10s",
			"s3://a broken unreadable it is broken",
			`s3://a copied unreadable cannot use its summary: it belongs to the cluster "well"`,
			"s3://a later unreadable cannot use its summary: it has format version 2",
			"s3://a new missing it has no summary",
			"s3://a slow unreadable the store gave no answer",
			"s3://a well read ",
			"s3://broken  unreadable it is broken",
			"s3://empty  unreadable it holds no cluster",
		}
		if !slices.EqualFunc(fleet.Clusters, want, func(row report.FleetRow, want string) bool {
			return strings.HasPrefix(strings.Join([]string{row.Store, row.Cluster, string(row.Summary), strings.Join(row.Problems, "")}, " "), want)
		}) {
			t.Errorf("got %+v", fleet.Clusters)
		}
	})
}

func TestWhatNeedsAttention(t *testing.T) {
	in := func(condition report.Condition, renewedEvery int) func(*summary.Summary) {
		return func(s *summary.Summary) { s.Rotation.Condition, s.RenewedEvery = condition, renewedEvery }
	}
	for name, c := range map[string]struct {
		edit   func(*summary.Summary)
		limits Limits
		later  time.Duration
		want   string
	}{
		"within its limits":        {limits: Limits{FailWithin: 99 * text.Day, MaxAge: 101 * text.Day}},
		"near its end":             {limits: Limits{FailWithin: 101 * text.Day}, want: "kubernetes-ca expires on"},
		"too old":                  {limits: Limits{MaxAge: 99 * text.Day}, want: "kubernetes-ca is 100d old"},
		"expired, with no limit":   {edit: func(s *summary.Summary) { s.Credentials[0].ExpiresAt = s.At.Add(-time.Hour) }, want: "kubernetes-ca expired"},
		"paused":                   {edit: in(report.IsPaused, 0)},
		"refused":                  {edit: in(report.IsRefused, 0), want: "stands still: refused"},
		"a run that renews":        {edit: in(report.IsRunning, 60), later: 2 * time.Minute},
		"a run that fell silent":   {edit: in(report.IsWaiting, 60), later: 6 * time.Minute, want: "stands still: killed"},
		"a run as inspect saw it":  {edit: in(report.IsRunning, 0), later: time.Hour},
		"a stale summary":          {later: 9 * text.Day, want: "its summary is 9d old"},
		"a writer's clock is fast": {edit: func(s *summary.Summary) { s.At = s.At.AddDate(1, 0, 0) }, later: 9 * text.Day, want: "its summary is 9d old"},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := buckets{}.add("prod", c.edit)
			time.Sleep(c.later)
			c.limits.StaleAfter = 8 * text.Day
			fleet, err := b.read(t, c.limits, "s3://a")
			problems := strings.Join(fleet.Clusters[0].Problems, "\n")
			if c.want == "" && (err != nil || problems != "") || c.want != "" && (fault.KindOf(err) != fault.Refused || !strings.Contains(problems, c.want)) {
				t.Errorf("%s: got %q and %v, want %q", name, problems, err, c.want)
			}
		})
	}
}

func TestTheAlertsUseMetricsThatArePrinted(t *testing.T) {
	fleet, _ := buckets{"s3://a/new/config": {}}.add("prod", nil).add("a\"} 1\nb", nil).read(t, Limits{}, "s3://a", "s3://broken")
	var metrics strings.Builder
	if err := WriteMetrics(&metrics, fleet); err != nil {
		t.Fatal(err)
	}
	if problems, err := promlint.New(strings.NewReader(metrics.String())).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v in\n%s", err, problems, &metrics)
	}
	rules, err := os.ReadFile("../../deploy/prometheus/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	wanted := append(regexp.MustCompile(`rotator_\w+`).FindAllString(string(rules), -1),
		`rotator_summary_readable{cluster="new",store="s3://a"} 0`, `rotator_summary_readable{cluster="prod",store="s3://a"} 1`, `rotator_store_readable{store="s3://broken"} 0`,
		`rotator_rotation_condition{cluster="prod",condition="finished",store="s3://a"} 1`, `rotator_rotation_condition{cluster="prod",condition="killed",store="s3://a"} 0`)
	for _, want := range wanted {
		if !strings.Contains(metrics.String(), "\n"+want) {
			t.Errorf("no %s in\n%s", want, &metrics)
		}
	}
}
