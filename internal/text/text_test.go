package text

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPlainSpellsOutWhatATerminalWouldObey(t *testing.T) {
	for typed, want := range map[string]string{
		"pod-1":         "pod-1",
		"größe 名前":      "größe 名前",
		"a\x1b[2Jb":     `a\x1b[2Jb`,
		"a\r\nb\tc":     `a\r\nb\tc`,
		"a\u009bb":      `a\u009bb`,
		"a\u202eb":      `a\u202eb`,
		"a\u2028b\x9bc": `a\u2028b` + "\ufffdc",
	} {
		if got := Plain(typed); got != want {
			t.Errorf("Plain(%q) = %q, want %q", typed, got, want)
		}
	}
}

func TestPlainJSONKeepsTheValue(t *testing.T) {
	const name = "a\u009b\u202e\x7fé😀"
	encoded, _ := json.Marshal(name)
	plain := PlainJSON(encoded)
	var decoded string
	if err := json.Unmarshal(plain, &decoded); err != nil || decoded != name || strings.ContainsAny(string(plain), "\u009b\u202e\x7f") {
		t.Errorf("%q decodes to %q, %v", plain, decoded, err)
	}
}

func TestFitting(t *testing.T) {
	if got, want := Hang("- ", "pass --force-pods or a-name-wider-than-a-line now", 20), []string{"- pass --force-pods", "  or", "  a-name-wider-than-a-line", "  now"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Cut("名前名前名前", 8); got != "名前..." {
		t.Errorf("got %q", got)
	}
}

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 59600 * time.Millisecond: "1m", 250 * time.Second: "4m10s", 26 * time.Hour: "26h",
		-90 * Day: "90d", 455 * Day: "455d", 9*Year + 120*Day: "9y120d",
	} {
		if got := Span(d); got != want {
			t.Errorf("Span(%v) = %q, want %q", d, got, want)
		}
	}
}
