package child_test

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"rotator/internal/child"
)

func relayed(output io.Reader) (lines []string) {
	child.Relay(output, func(line string) { lines = append(lines, line) })
	return lines
}

func TestALongLineIsCutAndShowsNoPartOfAKey(t *testing.T) {
	filler := strings.Repeat("so ", 660)
	for name, test := range map[string]struct {
		output string
		want   []string
	}{
		"a key across the cut":    {filler + strings.Repeat("QUJD", 20) + "\nnext", []string{filler + " [cut]", "next"}},
		"a block past the cut":    {filler + strings.Repeat("Q", 3000) + "-----BEGIN KEY-----\nQUJD\n-----END KEY-----\nnext", []string{filler + " [cut]", "next"}},
		"a marker across a piece": {filler + strings.Repeat("Q", 4090-len(filler)) + "-----BEGIN KEY-----\nQUJD\n-----END KEY-----\nnext", []string{filler + " [cut]", "next"}},
	} {
		if got := relayed(strings.NewReader(test.output)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOfTooManyLinesTheFirstAndLastAreShown(t *testing.T) {
	var output strings.Builder
	for i := range 50_000 {
		fmt.Fprintln(&output, i)
	}
	got := relayed(strings.NewReader(output.String()))
	if want := []string{"9999", "[39980 lines left out]", "49980"}; len(got) != 10_021 || !slices.Equal(got[9999:10_002], want) || got[10_020] != "49999" {
		t.Errorf("got %d lines, which end in %q", len(got), got[len(got)-22:])
	}
}

// endless repeats a text.
type endless string

func (e endless) Read(buffer []byte) (int, error) { return copy(buffer, e), nil }

func TestOutputOfAnyLengthTakesLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("-short runs with the race detector, which empties pools at random and so adds allocations")
	}
	for _, text := range []string{"no line ends ", "a line of ordinary length, again and again\n"} {
		for name, consume := range map[string]func(io.Reader){
			"relayed": func(output io.Reader) { child.Relay(output, func(string) {}) },
			"kept": func(output io.Reader) {
				var ending child.Ending
				if _, err := io.Copy(&ending, output); err != nil || len(ending.LastWords()) > 3000 {
					t.Errorf("the last words are %d bytes: %v", len(ending.LastWords()), err)
				}
			},
		} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			consume(io.LimitReader(endless(strings.Repeat(text, 50)), 100<<20))
			runtime.ReadMemStats(&after)
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 20 {
				t.Errorf("100 MiB of %q, %s, took %d MiB", text, name, allocated)
			}
		}
	}
}
