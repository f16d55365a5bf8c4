package handout

import (
	"context"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/store"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

type memory map[string][]byte

func (m memory) Get(_ context.Context, url string) (store.Object, error) {
	return store.Object{Data: m[url], Version: "1"}, nil
}

func (m memory) List(context.Context, string) ([]string, error) {
	return slices.Collect(maps.Keys(m)), nil
}

func (m memory) Put(_ context.Context, url string, data []byte, version string) (string, error) {
	if m[url] != nil || version != store.Absent {
		return "", store.ErrConflict
	}
	m[url] = data
	return "1", nil
}

func (m memory) Delete(_ context.Context, url string) error {
	delete(m, url)
	return nil
}

func TestTheStoredSampleOpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	record, err := parseRecord(sample)
	if err != nil {
		t.Fatal(err)
	}
	objects := memory{}
	if err := (Ledger{objects, "s3://b/issued"}).Add(t.Context(), record); err != nil || len(objects) != 1 {
		t.Fatal(err, objects)
	}
	for url, data := range objects {
		if string(data) != string(sample) || !strings.HasPrefix(url, "s3://b/issued/20270308T120000Z-") {
			t.Errorf("it was stored again as %s:\n%s", url, data)
		}
	}
}

func TestRecordsHideNoOther(t *testing.T) {
	ledger := Ledger{memory{
		"s3://b/issued/damaged.json":            []byte("{"),
		"s3://b/issued/newer.json":              []byte(`{"version": 2, "user": {"name": "ada"}}`),
		"s3://b/issued/20200101T000000Z-0.json": []byte("expired, so never read"),
	}, "s3://b/issued"}
	var want []Record
	for i, user := range []string{"first", "second"} { // which end in the same second
		record := Record{Version: 1, User: user, Keyset: "kubernetes-ca", IssuedAt: noon.Add(time.Duration(i)), ExpiresAt: noon.Add(time.Hour)}
		if err := ledger.Add(t.Context(), record); err != nil {
			t.Fatal(err)
		}
		want = slices.Insert(want, 0, record)
	}
	records, skipped, err := ledger.Records(t.Context(), noon)
	wantSkipped := []string{
		"s3://b/issued/damaged.json was passed over: it is not the record of a kubeconfig.",
		"s3://b/issued/newer.json was passed over: it has format version 2, and this rotator reads up to 1.",
	}
	if err != nil || !reflect.DeepEqual(records, want) || !slices.Equal(skipped, wantSkipped) {
		t.Errorf("got %v, %q, %v", records, skipped, err)
	}
}
