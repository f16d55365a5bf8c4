package child

import (
	"regexp"
	"strings"
	"sync"
)

const (
	lastLines     = 5
	longestLine   = 2000
	longestEnding = 64 << 10 // more than any PEM block, so that a key's opening is kept with its last lines
)

// keyLike matches a PEM block, even one that is cut short, or a long run of base64.
var keyLike = regexp.MustCompile(`(?s)-----BEGIN .*?(-----END [A-Z ]+-----|$)|[A-Za-z0-9+/_]{32,}=*`)

// WithoutKeys blanks whatever in a program's output could be a key.
func WithoutKeys(output string) string { return keyLike.ReplaceAllString(output, "[withheld]") }

// Ending is a writer that keeps only the end of a program's output.
type Ending struct {
	mu   sync.Mutex // a program that could not be killed may still write
	kept []byte
}

func (e *Ending) Write(data []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.kept = append(e.kept, data...)
	if len(e.kept) > 2*longestEnding {
		e.kept = append(e.kept[:0], e.kept[len(e.kept)-longestEnding:]...)
	}
	return len(data), nil
}

// LastWords returns the last lines, to follow an error, less whatever
// could be a key: kOps quotes a keyset that it cannot parse.
func (e *Ending) LastWords() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(WithoutKeys(string(e.kept))), "\n")
	if lines[0] == "" {
		return ""
	}
	var words strings.Builder
	for _, line := range lines[max(0, len(lines)-lastLines):] {
		if len(line) > longestLine {
			line = "..." + strings.ToValidUTF8(line[len(line)-longestLine:], "")
		}
		words.WriteString("\n  " + line)
	}
	return words.String()
}
