package auditlog

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"rotator/internal/fault"
)

const (
	sampleEvent = `{"kind":"Event","apiVersion":"audit.k8s.io/v1","user":{"username":"ada"},"requestObject":{"data":"hunter2"},` +
		`"requestReceivedTimestamp":"2027-03-01T12:00:00.000000Z","stageTimestamp":"2027-03-01T12:00:00.100000Z"}`
	twoEvents = sampleEvent + "\n" + sampleEvent + "\n"
)

func zipped(content string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, content) // to memory
	writer.Close()
	return packed.String()
}

func readContent(t *testing.T, content string) (events int, note string, err error) {
	path := filepath.Join(t.TempDir(), "audit.log")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	note, err = ReadFile(t.Context(), path, func(event Event) error {
		if event.User.Name == "ada" {
			events++
		}
		return nil
	})
	return events, note, err
}

func TestALogAsPeopleSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoEvents)
	for name, content := range map[string]string{
		"plain":            twoEvents,
		"no last newline":  strings.TrimSpace(twoEvents),
		"CRLF, empty rows": "\r\n" + strings.ReplaceAll(twoEvents, "\n", " \r\n\r\n"),
		"joined with BOMs": strings.Repeat("\ufeff"+sampleEvent+"\n", 2),
		"UTF-16":           utf16,
		"gzip":             zipped(twoEvents),
		"two gzips joined": zipped(sampleEvent+"\n") + zipped(sampleEvent+"\n"),
		"a webhook's list": `{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[` + sampleEvent + "," + sampleEvent + "]}",
		"a long line":      strings.Replace(twoEvents, "hunter2", strings.Repeat("x", 3<<20), 1),
	} {
		if events, note, err := readContent(t, content); events != 2 || note != "" || err != nil {
			t.Errorf("%s: got %d events, %q, %v", name, events, note, err)
		}
	}
}

func TestALastLineThatIsTornAnywhere(t *testing.T) {
	for length := 1; length < len(sampleEvent); length++ {
		if events, note, err := readContent(t, twoEvents+sampleEvent[:length]); events != 2 || !strings.Contains(note, "line 3, is cut short") || err != nil {
			t.Fatalf("after %d bytes: got %d events, %q, %v", length, events, note, err)
		}
	}
}

func TestWhatIsNoLog(t *testing.T) {
	packed := zipped(twoEvents)
	for content, want := range map[string]string{
		"":                                      "it holds no event",
		"apiVersion: v1\nkind: hunter2\n":       "line 1 is not a JSON object",
		"[" + sampleEvent + "]":                 "line 1 opens a JSON array",
		"{\n  \"kind\": \"Event\"\n}\n":         "spread over several lines",
		`{"message": "hunter2"}`:                "line 1 is JSON, but no Kubernetes audit event",
		`{"kind":"Event","apiVersion":"v1"}`:    "no Kubernetes audit event",
		`{"apiVersion":"audit.k8s.io/v1"}`:      "has no requestReceivedTimestamp",
		`2027-03-01T12:00:00Z AUDIT: id="a"`:    "legacy format",
		"PK\x03\x04\x00\x00":                    "is binary",
		sampleEvent[:130]:                       "line 1 is cut short",
		twoEvents + "{\"kind\n" + twoEvents:     "line 3 is cut short, and is not the last",
		twoEvents + sampleEvent[:130] + `{"a"}`: "line 3 is not valid JSON",
		packed[:len(packed)-12]:                 "its gzip data is cut short",
		packed[:3]:                              "its gzip data is cut short",
		packed[:len(packed)-8] + "00000000":     "its gzip data is damaged",

		strings.Replace(twoEvents, "2027-03-01T", "hunter2", 1): `line 1 has the field "/requestReceivedTimestamp" in another type or form`,
		zipped(twoEvents + strings.Repeat("x", longestLine+1)):  "line 3 is longer than the limit of 16 MiB",
	} {
		_, _, err := readContent(t, content)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || fault.KindOf(err) != fault.Usage || fault.HintOf(err) == "" {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
}

func TestCheckRefusesWhatTheGateCouldNotRead(t *testing.T) {
	for path, want := range map[string]string{os.DevNull: "not a regular file", t.TempDir(): "is a directory", t.TempDir() + "/absent": "no such file"} {
		if err := (Logs{Paths: []string{path}}).Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

// repeated is a log of any length that is nowhere in memory.
func repeated(thousands int) io.Reader {
	block := strings.Repeat(sampleEvent+"\n", 1000)
	readers := make([]io.Reader, thousands)
	for i := range readers {
		readers[i] = strings.NewReader(block)
	}
	return io.MultiReader(readers...)
}

func TestMemoryDoesNotGrowWithCalls(t *testing.T) {
	thousands := 100
	if testing.Short() {
		thousands = 10
	}
	last := (thousands - 1) * 1000
	tally, inUse := NewTally(Known{Now: time.Now()}), map[int]int64{}
	_, err := read(repeated(thousands), func(event Event) error {
		if count := tally.coverage.events; count == 1000 || count == last {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			inUse[count] = int64(stats.HeapAlloc)
		}
		return tally.Add(event)
	})
	if growth := inUse[last] - inUse[1000]; err != nil || len(inUse) != 2 || growth > int64(10*last) {
		t.Errorf("the heap grew by %d bytes over %d calls: %v", growth, last, err)
	}
}
