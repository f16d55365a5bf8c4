package pause

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/fault"
	"rotator/internal/store"
)

const url = "s3://state/cluster/" + File

// oneObject is a store in which, as in S3, equal content has an equal version.
type oneObject struct {
	store.Store
	data      string
	meanwhile string // what someone else writes just before the next Put
	readErr   error
}

func (o *oneObject) Get(context.Context, string) (store.Object, error) {
	if o.data == "" && o.readErr == nil {
		return store.Object{}, store.ErrNotFound
	}
	return store.Object{Data: []byte(o.data), Version: o.data}, o.readErr
}

func (o *oneObject) Put(_ context.Context, _ string, data []byte, version string) (string, error) {
	if o.meanwhile != "" {
		o.data, o.meanwhile = o.meanwhile, ""
	}
	if version != o.data {
		return "", store.ErrConflict
	}
	o.data = string(data)
	return o.data, nil
}

var sale = Order{Version: 1, Paused: true, Who: "ops@bastion", Reason: "the sale begins", At: time.Date(2027, 3, 1, 2, 30, 0, 0, time.UTC)}

func sample(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/pause-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheSampleOpensWholeAndIsWhatAPauseWrites(t *testing.T) {
	state, err := Read(t.Context(), &oneObject{data: sample(t)}, url)
	if err != nil || state.Order != sale {
		t.Errorf("read %+v, %v", state, err)
	}
	if stop := state.Stop(); fault.KindOf(stop) != fault.Paused || stop.Error() != "paused by ops@bastion at 2027-03-01 02:30 UTC: the sale begins" {
		t.Errorf("it stops with %v", stop)
	}
	empty := &oneObject{}
	if _, err := Give(t.Context(), empty, url, sale); err != nil || empty.data != sample(t) {
		t.Errorf("wrote %s, %v", empty.data, err)
	}
}

func TestGive(t *testing.T) {
	const resumed, another = `{"version":1,"paused":false}`, `{"version":1,"paused":true,"who":"other"}`
	for name, c := range map[string]struct {
		objects          oneObject
		pause            bool
		paused, ours     bool
		wasPaused, fails bool
	}{
		"a resume with no pause writes nothing": {},
		"a resume":                              {objects: oneObject{data: another}, wasPaused: true, ours: true},
		"a second pause replaces the first":     {objects: oneObject{data: another}, pause: true, wasPaused: true, paused: true, ours: true},
		"a pause wins a race":                   {objects: oneObject{meanwhile: resumed}, pause: true, paused: true, ours: true},
		"a resume loses one":                    {objects: oneObject{data: sample(t), meanwhile: another}, wasPaused: true, paused: true, fails: true},
		"a resume mends damage":                 {objects: oneObject{data: "{"}, wasPaused: true, ours: true},
		"a newer format is left as it is":       {objects: oneObject{data: `{"version":2}`}, wasPaused: true, paused: true, fails: true},
	} {
		before, err := Give(t.Context(), &c.objects, url, Order{Paused: c.pause, Who: "us"})
		after, _ := Read(t.Context(), &c.objects, url)
		if before.Paused != c.wasPaused || (err != nil) != c.fails || after.Paused != c.paused || (after.Who == "us") != c.ours {
			t.Errorf("%s: from %+v to %+v, %v", name, before, after, err)
		}
	}
}

func TestWhatCannotBeReadIsNeverTakenForAResume(t *testing.T) {
	for data, want := range map[string]string{
		"paused":                              "is damaged",
		"null":                                "is damaged",
		`{"version":1}`:                       "is damaged",
		`{"version":1,"paused":false,"at":3}`: "is damaged",
		`{"version":2,"paused":"no"}`:         "format version 2",
	} {
		if state, _ := Read(t.Context(), &oneObject{data: data}, url); state.Stop() == nil || !strings.Contains(state.Stop().Error(), want) {
			t.Errorf("%s: %v", data, state.Stop())
		}
	}
	denied := errors.New("denied")
	if _, err := Read(t.Context(), &oneObject{readErr: denied}, url); !errors.Is(err, denied) {
		t.Errorf("a failed read gives %v", err)
	}
}

func TestAWatcherSeesAPauseAndRidesOutAShortFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := &oneObject{}
		w := &Watcher{Store: objects, URL: url}
		watchFor := func(length time.Duration) (State, error) {
			defer w.Watch(t.Context())()
			time.Sleep(length + time.Second)
			return w.Latest()
		}
		objects.data = sample(t)
		if state, err := watchFor(readEvery); !state.Paused || err != nil {
			t.Errorf("after one read: %+v, %v", state, err)
		}
		objects.readErr = errors.New("throttled")
		if state, err := watchFor(readingServes / 2); !state.Paused || err != nil {
			t.Errorf("after a short failure: %+v, %v", state, err)
		}
		if _, err := watchFor(readingServes / 2); !errors.Is(err, objects.readErr) {
			t.Errorf("after a long failure: %v", err)
		}
		objects.data, objects.readErr = "", nil
		if state, err := watchFor(readEvery); state.Paused || err != nil {
			t.Errorf("afterwards: %+v, %v", state, err)
		}
	})
}
